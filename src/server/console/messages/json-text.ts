const TOKEN = /"(?:[^"\\]|\\.)*"|\{\s*\}|\[\s*\]|[{}[\],:]|[^\s{}[\],:"]+/g;
/** Indentation grows with depth, so a very deep body would swell out of all proportion. */
const DEEPEST = 20;

export function isJson(text: string): boolean {
  try {
    JSON.parse(text);
    return true;
  } catch {
    return false;
  }
}

/** Lays out JSON and changes only its white space. Parsing and printing it would round large numbers. */
export function indented(json: string): string {
  let depth = 0;
  const newLine = (step: number): string => {
    depth += step;
    return `\n${'  '.repeat(Math.min(depth, DEEPEST))}`;
  };
  const laidOut = (token: string): string => {
    if (token === '{' || token === '[') return token + newLine(1);
    if (token === '}' || token === ']') return newLine(-1) + token;
    return token === ',' ? `,${newLine(0)}` : token === ':' ? ': ' : token;
  };
  return (json.match(TOKEN) ?? []).map(laidOut).join('');
}
