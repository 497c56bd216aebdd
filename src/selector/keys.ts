import type { PropertyValue } from '../core/properties.js';
import type { Expression } from './expression.js';
import type { Field } from './fields.js';

/** An expression can be true only if `field` is one of `values`. */
export interface Constraint {
  readonly field: Field;
  readonly values: readonly PropertyValue[];
}

/**
 * The constraint to index by: the first written, though one that needs no body comes before one that does.
 * A `Map` finds a value exactly when `=` holds, since no literal is NaN.
 */
export function keyOf(expression: Expression): Constraint | undefined {
  const all = constraints(expression);
  const chosen = all.find(({ field }) => !field.inBody) ?? all[0];
  return chosen && { field: chosen.field, values: [...new Set(chosen.values)] };
}

function constraints(expression: Expression): Constraint[] {
  switch (expression.kind) {
    case 'in':
      return [{ field: expression.field, values: [...expression.values] }];
    case 'compare': {
      const { operator, left, right } = expression;
      return operator === '=' ? [...equality(left, right), ...equality(right, left)] : [];
    }
    case 'and':
      return expression.terms.flatMap(constraints);
    case 'or':
      return common(expression.terms.map(constraints));
    default:
      return [];
  }
}

function equality(one: Expression, other: Expression): Constraint[] {
  return one.kind === 'field' && other.kind === 'literal' ? [{ field: one.field, values: [other.value] }] : [];
}

/** An OR constrains the fields that all of its branches do, to the values of any. */
function common(branches: readonly Constraint[][]): Constraint[] {
  const byField = new Map<string, { readonly field: Field; readonly found: Constraint[] }>();
  for (const [index, branch] of branches.entries()) {
    for (const constraint of branch) {
      const { field } = constraint;
      if (index === 0 && !byField.has(field.name)) byField.set(field.name, { field, found: [] });
      const found = byField.get(field.name)?.found;
      if (found?.length === index) found.push(constraint);
    }
  }
  return [...byField.values()]
    .filter(({ found }) => found.length === branches.length)
    .map(({ field, found }) => ({ field, values: found.flatMap(({ values }) => values) }));
}
