import type { PropertyValue } from '../core/properties.js';
import type { Comparison, Expression, Operation, Operator } from './expression.js';
import type { Read } from './fields.js';

type Compare = (left: PropertyValue, right: PropertyValue) => boolean;

/** Each is given two values of one type. Only numbers have an order. */
const COMPARE: Readonly<Record<Comparison, Compare>> = {
  '=': (left, right) => left === right,
  '<>': (left, right) => left !== right,
  '<': (left, right) => typeof left === 'number' && left < (right as number),
  '<=': (left, right) => typeof left === 'number' && left <= (right as number),
  '>': (left, right) => typeof left === 'number' && left > (right as number),
  '>=': (left, right) => typeof left === 'number' && left >= (right as number),
};

const CALCULATE: Readonly<Record<Operator, (left: number, right: number) => number>> = {
  '+': (left, right) => left + right,
  '-': (left, right) => left - right,
  '*': (left, right) => left * right,
  '/': (left, right) => left / right,
};

/** Turns a tree into closures. A condition gives true, false, or `undefined` for unknown. */
export function evaluator(expression: Expression): Read {
  switch (expression.kind) {
    case 'literal': {
      const { value } = expression;
      return () => value;
    }
    case 'field':
      return expression.field.read;
    case 'and':
    case 'or':
      return junction(expression.terms.map(evaluator), expression.kind === 'or');
    case 'not':
      return negation(evaluator(expression.operand));
    case 'compare':
      return comparison(evaluator(expression.left), COMPARE[expression.operator], evaluator(expression.right));
    case 'arithmetic':
      return arithmetic(evaluator(expression.first), expression.rest);
    case 'in': {
      const { field, values } = expression;
      return textTest(field.read, (text) => values.has(text));
    }
    case 'like':
      return textTest(expression.field.read, expression.test);
    case 'null': {
      const { read } = expression.field;
      return (message, bodyOf) => read(message, bodyOf) === undefined;
    }
  }
}

/** One `decisive` term settles the result: true for OR, false for AND. */
function junction(terms: readonly Read[], decisive: boolean): Read {
  return (message, bodyOf) => {
    let result: boolean | undefined = !decisive;
    for (const term of terms) {
      const value = term(message, bodyOf);
      if (value === decisive) return decisive;
      if (typeof value !== 'boolean') result = undefined;
    }
    return result;
  };
}

function negation(operand: Read): Read {
  return (message, bodyOf) => {
    const value = operand(message, bodyOf);
    return typeof value === 'boolean' ? !value : undefined;
  };
}

function comparison(readLeft: Read, compare: Compare, readRight: Read): Read {
  return (message, bodyOf) => {
    const left = readLeft(message, bodyOf);
    if (left === undefined) return undefined;
    const right = readRight(message, bodyOf);
    return right === undefined ? undefined : typeof left === typeof right && compare(left, right);
  };
}

function arithmetic(first: Read, rest: readonly Operation[]): Read {
  const steps = rest.map(({ operator, operand }) => ({ calculate: CALCULATE[operator], read: evaluator(operand) }));
  return (message, bodyOf) => {
    let result = first(message, bodyOf);
    for (const { calculate, read } of steps) {
      const operand = read(message, bodyOf);
      if (typeof result !== 'number' || typeof operand !== 'number') return undefined;
      result = calculate(result, operand);
    }
    return result;
  };
}

function textTest(read: Read, test: (text: string) => boolean): Read {
  return (message, bodyOf) => {
    const value = read(message, bodyOf);
    return value === undefined ? undefined : typeof value === 'string' && test(value);
  };
}
