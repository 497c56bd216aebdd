import { invalidOption } from '../options.js';
import { type FaultPlan, planFault } from './fault-options.js';

export const FAULTS_VARIABLE = 'BEANPOST_FAULTS';

const EXAMPLE = "as in 'acknowledge:kill nth=3; send:pause chance=0.1 duration=2s'";

interface Written {
  readonly point: string;
  readonly action: string;
  readonly options: Map<string, string | number>;
}

/** Each `point:action` begins a fault, and the `option=value` words after it are its own. */
export function parseFaults(text: string): FaultPlan[] {
  const faults: Written[] = [];
  for (const word of text.replace(/\s*([:=])\s*/g, '$1').match(/[^\s;,]+/g) ?? []) {
    const [, left = '', sign, right = ''] = /^([^:=]+)([:=])([^=]+)$/.exec(word) ?? [];
    const options = faults.at(-1)?.options;
    const name = left.toLowerCase();
    if (sign === ':') faults.push({ point: left, action: right, options: new Map() });
    else if (!sign || !options)
      throw invalidOption(
        FAULTS_VARIABLE,
        `cannot read "${word}". Write point:action and then any option=value, ${EXAMPLE}`,
      );
    else if (options.has(name)) throw invalidOption(FAULTS_VARIABLE, `one fault has option "${name}" twice`);
    else options.set(name, name === 'destination' ? right : numberOrText(right));
  }
  return faults.map(({ point, action, options }) => {
    const owner = `${FAULTS_VARIABLE}, in ${point}:${action}`;
    if (options.has('error')) throw invalidOption(owner, 'option "error" can be given only to inject()');
    const plan = planFault(owner, point, action, Object.fromEntries(options));
    if (plan.action === 'pause' && plan.duration === undefined)
      throw invalidOption(owner, 'nothing could release this pause. Give it an end, such as duration=2s');
    return plan;
  });
}

/** In the variable's syntax, without the defaults. */
export function describeFault({ point, action, nth, error: _, ...options }: FaultPlan): string {
  const given = Object.entries({ nth: nth > 1 ? nth : undefined, ...options }).filter(
    ([, value]) => value !== undefined,
  );
  return [`${point}:${action}`, ...given.map(([name, value]) => `${name}=${value}`)].join(' ');
}

function numberOrText(text: string): string | number {
  if (text.toLowerCase() === 'infinity') return Number.POSITIVE_INFINITY;
  return Number.isNaN(Number(text)) ? text : Number(text);
}
