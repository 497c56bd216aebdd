import { decodeAs } from '../core/body/codec.js';
import type { BodyView } from './body-view.js';
import { SelectorFault } from './fault.js';
import { matchAt } from './numbers.js';

const DOTTED = /\.([\p{L}\p{M}\p{N}_$-]+)/uy;
const INDEX = /\[ *(0|-?[1-9]\d*) *\]/y;
const QUOTED = /\[ *(?:'((?:[^'\\]|\\.)*)'|"((?:[^"\\]|\\.)*)") *\]/y;

type Step = string | number;

/** A path that names at most one value: `$`, then any of `.name`, `['name']`, `["name"]` and `[index]`. */
export function compileJsonPath(path: string): (body: BodyView) => unknown {
  if (!path.startsWith('$')) throw new SelectorFault('a JSON path starts with $');
  const steps: Step[] = [];
  for (let at = 1; at < path.length; ) {
    const [step, length] = readStep(path, at);
    steps.push(step);
    at += length;
  }
  return (body) => (steps.length === 0 ? body.value : steps.reduce<unknown>(member, body.once(asJson, asJson)));
}

function readStep(path: string, at: number): [step: Step, length: number] {
  const dotted = matchAt(DOTTED, path, at);
  if (dotted) return [dotted[1] as string, dotted[0].length];
  const index = matchAt(INDEX, path, at);
  if (index) return [Number(index[1]), index[0].length];
  const quoted = matchAt(QUOTED, path, at);
  if (quoted) return [unescaped((quoted[1] ?? quoted[2]) as string, at), quoted[0].length];
  throw new SelectorFault(
    'expected .name, ["name"] or [index] in this JSON path, which has no wildcards or filters',
    at,
  );
}

/** A name has the escapes of JSON, and `\'`. */
function unescaped(name: string, at: number): string {
  try {
    return name.replace(/\\(u.{4}|.)/g, (written) => (written === "\\'" ? "'" : JSON.parse(`"${written}"`)));
  } catch {
    throw new SelectorFault('this name in a JSON path has a bad escape', at);
  }
}

/** Other programs often label JSON as text or as bytes. */
function asJson({ value }: BodyView): unknown {
  const isRaw = typeof value === 'string' || value instanceof Uint8Array;
  return isRaw ? decodeAs('json', { payload: value, contentType: undefined }) : value;
}

function member(parent: unknown, step: Step): unknown {
  if (Array.isArray(parent)) return typeof step === 'number' ? parent.at(step) : undefined;
  if (typeof step === 'number' || typeof parent !== 'object' || parent === null) return undefined;
  if (parent instanceof Map) return parent.get(step);
  return Object.hasOwn(parent, step) ? (parent as Record<string, unknown>)[step] : undefined;
}
