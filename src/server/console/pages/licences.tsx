import type { JSX } from 'preact';
import preact from '../../../../node_modules/preact/LICENSE';
import uplot from '../../../../node_modules/uplot/LICENSE';
import { Card, PageHead } from '../ui/frame.js';

/** Importing the notices puts them in every copy of the bundle, as their licences ask. */
export function LicencesPage(): JSX.Element {
  return (
    <>
      <PageHead title="Licences" about="The libraries that are bundled in this console." />
      {Object.entries({ Preact: preact, uPlot: uplot }).map(([name, text]) => (
        <Card key={name} title={name}>
          <pre class="card-body">{text}</pre>
        </Card>
      ))}
    </>
  );
}
