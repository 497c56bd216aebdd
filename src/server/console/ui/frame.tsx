import type { ComponentChildren, JSX } from 'preact';
import { useEffect } from 'preact/hooks';

interface Props {
  readonly title: string;
  readonly about?: ComponentChildren;
  readonly actions?: ComponentChildren;
  readonly children?: ComponentChildren;
}

export function PageHead({ title, about, actions }: Props): JSX.Element {
  useEffect(() => {
    document.title = `${title} · beanpost`;
  }, [title]);
  return (
    <div class="page-head">
      <div>
        <h1>{title}</h1>
        <p class="about">{about}</p>
      </div>
      <div class="actions">{actions}</div>
    </div>
  );
}

export function Card({ title, about, actions, children }: Props): JSX.Element {
  return (
    <section class="card" aria-label={title}>
      <div class="card-head">
        <h2>{title}</h2>
        <span class="about">{about}</span>
        <div class="actions">{actions}</div>
      </div>
      {children}
    </section>
  );
}

export interface Figure {
  readonly label: string;
  readonly value: string;
  readonly note: ComponentChildren;
  readonly isBad?: boolean;
}

export function Figures({ figures }: { readonly figures: readonly Figure[] }): JSX.Element {
  return (
    <dl class="figures">
      {figures.map(({ label, value, note, isBad }) => (
        <div key={label}>
          <dt>{label}</dt>
          <dd class={isBad ? 'value bad' : 'value'}>{value}</dd>
          <dd class="about">{note}</dd>
        </div>
      ))}
    </dl>
  );
}

/** Names and values. One with no value is left out. */
export function Facts({ facts }: { readonly facts: readonly (readonly [string, ComponentChildren])[] }): JSX.Element {
  return (
    <dl class="facts">
      {facts.map(
        ([name, value]) =>
          value !== undefined && (
            <div key={name}>
              <dt>{name}</dt>
              <dd>{value}</dd>
            </div>
          ),
      )}
    </dl>
  );
}
