import type { JSX } from 'preact';
import type { ErrorDetails, FailureReason } from '../../../core/failure.js';

const REASONS: Record<FailureReason, readonly [tone: string, label: string]> = {
  error: ['bad', 'out of attempts'],
  business: ['warn', 'refused by the bean'],
  invalid: ['warn', 'invalid body'],
  crash: ['bad', 'crashed the process'],
  expired: ['info', 'expired'],
};

export function Reason({ reason }: { readonly reason: FailureReason }): JSX.Element {
  const [tone, label] = REASONS[reason] ?? ['info', reason];
  return <span class={`badge ${tone}`}>{label}</span>;
}

export function ErrorLine({ error }: { readonly error: ErrorDetails }): JSX.Element {
  return (
    <p class="error-line">
      <strong>{error.code ? `${error.name} (${error.code})` : error.name}</strong> {error.message}
    </p>
  );
}

export function Stack({ error: { stack } }: { readonly error: ErrorDetails }): JSX.Element | null {
  if (!stack) return null;
  return (
    <details>
      <summary>Stack</summary>
      <pre class="code">{stack}</pre>
    </details>
  );
}
