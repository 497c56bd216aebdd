import type { JSX } from 'preact';
import type { DestinationStatus } from '../../../admin/overview.js';
import type { Place } from '../../../session/link.js';
import { hrefTo } from '../data/route.js';

export function PlaceLink({ place }: { readonly place: Place }): JSX.Element {
  return (
    <a class="clip" href={hrefTo(place)} title={place.name}>
      {place.name}
    </a>
  );
}

export function PauseBadges({ destination }: { readonly destination: DestinationStatus }): JSX.Element {
  return (
    <>
      {destination.paused.map((pause) => (
        <span key={pause} class="badge warn">
          {pause === 'outage' ? 'paused by an outage' : `${pause} paused`}
        </span>
      ))}
    </>
  );
}
