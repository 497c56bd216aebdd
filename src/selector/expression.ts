import type { PropertyValue } from '../core/properties.js';
import type { Field } from './fields.js';

export type Comparison = '=' | '<>' | '<' | '<=' | '>' | '>=';
export type Operator = '+' | '-' | '*' | '/';

/** A chain such as `a OR b OR c` is one node, so a tree is only as deep as its text is nested. */
export type Expression =
  | { readonly kind: 'literal'; readonly value: PropertyValue }
  | { readonly kind: 'field'; readonly field: Field }
  | { readonly kind: 'and' | 'or'; readonly terms: readonly Expression[] }
  | { readonly kind: 'not'; readonly operand: Expression }
  | { readonly kind: 'compare'; readonly operator: Comparison; readonly left: Expression; readonly right: Expression }
  | { readonly kind: 'arithmetic'; readonly first: Expression; readonly rest: readonly Operation[] }
  | { readonly kind: 'in'; readonly field: Field; readonly values: ReadonlySet<string> }
  | { readonly kind: 'like'; readonly field: Field; readonly test: (text: string) => boolean }
  | { readonly kind: 'null'; readonly field: Field };

export interface Operation {
  readonly operator: Operator;
  readonly operand: Expression;
}

export type ValueType = 'string' | 'number' | 'boolean';

/** `undefined` for a field, whose type each message decides. */
export function typeOf(expression: Expression): ValueType | undefined {
  if (expression.kind === 'field') return undefined;
  if (expression.kind === 'literal') return typeof expression.value as ValueType;
  return expression.kind === 'arithmetic' ? 'number' : 'boolean';
}
