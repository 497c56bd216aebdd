import type { ComponentChild, JSX } from 'preact';
import { useMemo } from 'preact/hooks';
import type { ShownMessage } from '../../shown-message.js';
import { indented, isJson } from './json-text.js';

const MOST_COLOURED = 50_000;
const MOST_DUMPED = 2_048;

function isWholeJson({ text, truncated, contentType }: ShownMessage): boolean {
  return text !== undefined && !truncated && /json/i.test(contentType ?? 'json') && isJson(text);
}

export function readableText(message: ShownMessage): string {
  const { text = '' } = message;
  return isWholeJson(message) ? indented(text) : text;
}

export function Body({ message }: { readonly message: ShownMessage }): JSX.Element {
  const shown = useMemo(() => {
    if (message.base64 !== undefined) return dump(atob(message.base64));
    const text = readableText(message);
    return isWholeJson(message) && text.length < MOST_COLOURED ? coloured(text) : text;
  }, [message]);
  return <pre class="code body">{shown}</pre>;
}

/** Splitting on a group leaves the strings at the odd places. */
function coloured(json: string): ComponentChild[] {
  return json.split(/("(?:[^"\\]|\\.)*":?)/).map((piece, index) =>
    index % 2 === 0 ? (
      piece
    ) : (
      <span key={index} class={piece.endsWith(':') ? 'json-key' : 'json-string'}>
        {piece}
      </span>
    ),
  );
}

function dump(bytes: string): string {
  const rows = (bytes.slice(0, MOST_DUMPED).match(/.{1,16}/gs) ?? []).map((row, index) => {
    const hex = [...row].map((byte) => byte.charCodeAt(0).toString(16).padStart(2, '0')).join(' ');
    return `${(index * 16).toString(16).padStart(4, '0')}  ${hex.padEnd(47)}  ${row.replace(/[^ -~]/g, '·')}`;
  });
  return [...rows, ...(bytes.length > MOST_DUMPED ? ['…'] : [])].join('\n');
}
