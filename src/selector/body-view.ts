import { decodeLeniently } from '../core/body/body-format.js';
import type { Envelope } from '../core/message.js';

/** A decoded body, and all that selectors have worked out from it. */
export class BodyView {
  private readonly known = new Map<unknown, unknown>();

  constructor(readonly value: unknown) {}

  /** Does `work` the first time that `key` is asked for. A throw gives `undefined`, since any body may arrive. */
  once<T>(key: unknown, work: (body: BodyView) => T): T | undefined {
    if (!this.known.has(key))
      this.known.set(
        key,
        attempt(() => work(this)),
      );
    return this.known.get(key) as T | undefined;
  }
}

/** Selectors run on one message in a row, so one view is enough. It is dropped once the running code yields. */
let latest: { readonly source: Envelope | string; readonly view: BodyView } | undefined;

export function viewOfEnvelope(envelope: Envelope): BodyView {
  return latest?.source === envelope
    ? latest.view
    : keep(
        envelope,
        attempt(() => decodeLeniently(envelope)),
      );
}

/** Only text is remembered: the caller may change any other body between two tests. */
export function viewOfBody(body: unknown): BodyView {
  if (typeof body !== 'string') return new BodyView(body);
  return latest?.source === body ? latest.view : keep(body, body);
}

function keep(source: Envelope | string, body: unknown): BodyView {
  if (!latest) queueMicrotask(forget);
  latest = { source, view: new BodyView(body) };
  return latest.view;
}

function forget(): void {
  latest = undefined;
}

function attempt<T>(work: () => T): T | undefined {
  try {
    return work();
  } catch {
    return undefined;
  }
}
