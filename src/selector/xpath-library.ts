import { createRequire } from 'node:module';
import type { Node } from '@xmldom/xmldom';

/** The parts of the `xpath` package that are used here. Its own declarations leave them out. */
export interface XPathLibrary {
  parse(path: string): Parsed;
  XNodeSet: new () => NodeSet;
  XNumber: new () => Result & { numberValue(): number };
  XBoolean: new () => Result & { booleanValue(): boolean };
  PathExpr: (new () => PathTerm) & {
    getRoot(context: Context, nodes: readonly Node[]): Node;
    applySteps(steps: readonly Step[], context: Context, nodes: readonly Node[]): Node[];
  };
  Step: (new () => Step) & { readonly NAMESPACE: number; readonly PRECEDING: number };
  FunctionCall: new () => CallTerm;
  VariableReference: new () => Term & { readonly variable: string };
}

export interface Parsed {
  readonly expression: { readonly expression: Term };
  evaluate(options: { node: Node; namespaces(prefix: string): string; allowAnyNamespaceForNoPrefix: boolean }): Result;
}

export interface Context {
  clone(): Context;
}

export interface Result {
  /** Only on a string. */
  readonly str?: string;
  stringValue(): string;
}

export interface NodeSet extends Result {
  nodes: Node[];
  size: number;
  union(other: NodeSet): NodeSet;
  stringForNode(node: Node): string;
}

export interface Term {
  evaluate(context: Context): Result;
}

export interface CallTerm extends Term {
  readonly functionName: string;
  arguments: Term[];
}

export interface PathTerm extends Term {
  readonly locationPath?: { readonly absolute: boolean; readonly steps: readonly Step[] } | undefined;
  applyFilter(context: Context, own: Context): { nodes: Node[] } | { nonNodes: Result };
}

export interface Step {
  readonly axis: number;
  nodeTest: { matches(node: Node, context: Context): boolean };
}

let library: XPathLibrary | undefined;

export function xpathLibrary(): XPathLibrary {
  library ??= createRequire(import.meta.url)('xpath') as XPathLibrary;
  return library;
}
