import { type Comparison, type Expression, type Operation, typeOf, type ValueType } from './expression.js';
import { SelectorFault } from './fault.js';
import { bodyField, type Field, isPathLanguage, namedField } from './fields.js';
import { compileLike } from './like.js';
import { SELECTOR_LIMITS } from './limits.js';
import { nextToken, type Token } from './tokens.js';

const COMPARISONS: readonly Comparison[] = ['=', '<>', '<', '<=', '>', '>='];
const TYPE_NAMES: Readonly<Record<ValueType, string>> = { string: 'text', number: 'a number', boolean: 'a condition' };

/** `undefined` for a blank text. Throws a `SelectorFault`. */
export function parse(text: string): Expression | undefined {
  if (text.length > SELECTOR_LIMITS.length) {
    throw new SelectorFault(`it is longer than ${SELECTOR_LIMITS.length} characters`, SELECTOR_LIMITS.length);
  }
  return new Parser(text).selector();
}

/** Recursive descent, from the loosest operator to the tightest. */
class Parser {
  private token: Token;
  private depth = 0;

  constructor(private readonly text: string) {
    this.token = nextToken(text);
  }

  selector(): Expression | undefined {
    if (this.token.at === this.text.length) return undefined;
    const { at } = this.token;
    const expression = this.or();
    if (this.token.kind !== 'end') throw this.expected('AND, OR or the end');
    return ofType('boolean', expression, at);
  }

  private or(): Expression {
    return this.junction('OR', () => this.junction('AND', () => this.not()));
  }

  private junction(keyword: 'AND' | 'OR', term: () => Expression): Expression {
    const { at } = this.token;
    const first = term();
    if (!this.sees(keyword)) return first;
    const terms = [ofType('boolean', first, at)];
    while (this.take(keyword)) terms.push(this.typed('boolean', term));
    return { kind: keyword === 'AND' ? 'and' : 'or', terms };
  }

  private not(): Expression {
    if (!this.sees('NOT')) return this.predicate();
    return this.nested(() => ({ kind: 'not', operand: this.typed('boolean', () => this.not()) }));
  }

  private predicate(): Expression {
    const { at } = this.token;
    const left = this.sum();
    const operator = this.take(...COMPARISONS);
    if (operator) return this.comparison(left, at, operator);
    if (this.take('IS')) {
      const negated = this.take('NOT');
      this.demand('NULL');
      return negate(negated, { kind: 'null', field: fieldOf(left, at, 'IS NULL') });
    }
    const negated = this.take('NOT');
    if (this.take('BETWEEN')) return this.between(ofType('number', left, at), negated !== undefined);
    if (this.take('IN')) return negate(negated, this.list(fieldOf(left, at, 'IN')));
    if (this.take('LIKE')) return negate(negated, this.like(fieldOf(left, at, 'LIKE')));
    if (negated) throw this.expected('BETWEEN, IN or LIKE');
    return left;
  }

  private comparison(left: Expression, at: number, operator: Comparison): Expression {
    const type = operator === '=' || operator === '<>' ? typeOf(left) : 'number';
    return { kind: 'compare', operator, left: ofType(type, left, at), right: this.typed(type, () => this.sum()) };
  }

  /** JMS defines both forms by comparisons. NOT BETWEEN is thus false, as BETWEEN is, for a value that is no number. */
  private between(left: Expression, negated: boolean): Expression {
    const bound = (operator: Comparison): Expression => this.comparison(left, this.token.at, operator);
    const low = bound(negated ? '<' : '>=');
    this.demand('AND');
    return { kind: negated ? 'or' : 'and', terms: [low, bound(negated ? '>' : '<=')] };
  }

  private list(field: Field): Expression {
    const values = new Set<string>();
    this.demand('(');
    do values.add(this.string('text in quotes (IN takes nothing else)'));
    while (this.take(','));
    this.demand(')');
    return { kind: 'in', field, values };
  }

  private like(field: Field): Expression {
    const literal = this.token;
    const pattern = this.string('a pattern in quotes');
    let escaper: string | undefined;
    if (this.take('ESCAPE')) {
      const { at } = this.token;
      escaper = this.string('one character in quotes');
      if (!/^.$/su.test(escaper)) throw new SelectorFault('ESCAPE takes exactly one character', at);
    }
    return { kind: 'like', field, test: inside(literal, () => compileLike(pattern, escaper)) };
  }

  private sum(): Expression {
    return this.chain(['+', '-'], () => this.chain(['*', '/'], () => this.signed()));
  }

  private chain(operators: readonly Operation['operator'][], term: () => Expression): Expression {
    const { at } = this.token;
    const first = term();
    const rest: Operation[] = [];
    for (let operator = this.take(...operators); operator; operator = this.take(...operators)) {
      ofType('number', first, at);
      rest.push({ operator, operand: this.typed('number', term) });
    }
    return rest.length === 0 ? first : { kind: 'arithmetic', first, rest };
  }

  private signed(): Expression {
    if (!this.sees('+') && !this.sees('-')) return this.primary();
    const sign = this.sees('-') ? -1 : 1;
    const operand = this.nested(() => this.typed('number', () => this.signed()));
    if (operand.kind === 'literal') return { kind: 'literal', value: sign * (operand.value as number) };
    return { kind: 'arithmetic', first: { kind: 'literal', value: sign }, rest: [{ operator: '*', operand }] };
  }

  private primary(): Expression {
    const { kind, value, at } = this.token;
    if (this.sees('(')) {
      const inner = this.nested(() => this.or());
      this.demand(')');
      return inner;
    }
    if (this.take('TRUE', 'FALSE')) return { kind: 'literal', value: value === 'TRUE' };
    if (this.sees('NULL')) throw new SelectorFault('NULL is not a value (write IS NULL or IS NOT NULL)', at);
    if (kind === 'symbol' || kind === 'end') throw this.expected('a name or a value');
    this.advance();
    if (kind !== 'name') return { kind: 'literal', value };
    if (!this.take('(')) return { kind: 'field', field: namedField(value as string) };
    if (!/^JMS_BEA_SELECT$/i.test(value as string)) throw new SelectorFault('the only function is JMS_BEA_SELECT', at);
    return { kind: 'field', field: this.bodyPath() };
  }

  private bodyPath(): Field {
    const { at } = this.token;
    const language = this.string("'xpath' or 'jsonpath'").toLowerCase();
    if (!isPathLanguage(language)) throw new SelectorFault("expected 'xpath' or 'jsonpath'", at);
    this.demand(',');
    const literal = this.token;
    const path = this.string('a path in quotes');
    this.demand(')');
    return inside(literal, () => bodyField(language, path));
  }

  /** Passes the token that opens a level, and reads what is inside it. */
  private nested(read: () => Expression): Expression {
    if (++this.depth > SELECTOR_LIMITS.depth) {
      throw new SelectorFault(`it is nested more than ${SELECTOR_LIMITS.depth} deep`, this.token.at);
    }
    this.advance();
    const expression = read();
    this.depth--;
    return expression;
  }

  private typed(type: ValueType | undefined, read: () => Expression): Expression {
    const { at } = this.token;
    return ofType(type, read(), at);
  }

  private string(expected: string): string {
    const { kind, value } = this.token;
    if (kind !== 'string') throw this.expected(expected);
    this.advance();
    return value as string;
  }

  private sees(symbol: string): boolean {
    return this.token.kind === 'symbol' && this.token.value === symbol;
  }

  private take<T extends string>(...symbols: T[]): T | undefined {
    const found = symbols.find((symbol) => this.sees(symbol));
    if (found) this.advance();
    return found;
  }

  private demand(symbol: string): void {
    if (!this.take(symbol)) throw this.expected(symbol.length === 1 ? `"${symbol}"` : symbol);
  }

  private advance(): void {
    this.token = nextToken(this.text, this.token);
  }

  private expected(what: string): SelectorFault {
    const { kind, value, at } = this.token;
    const found = { symbol: `"${value}"`, name: 'a name', string: 'text', number: 'a number', end: 'the end' }[kind];
    return new SelectorFault(`expected ${what} but found ${found}`, at);
  }
}

function ofType(type: ValueType | undefined, expression: Expression, at: number): Expression {
  const actual = typeOf(expression);
  if (!type || !actual || type === actual) return expression;
  throw new SelectorFault(`expected ${TYPE_NAMES[type]} but found ${TYPE_NAMES[actual]}`, at);
}

function fieldOf(expression: Expression, at: number, keyword: string): Field {
  if (expression.kind === 'field') return expression.field;
  throw new SelectorFault(`${keyword} needs a name or a JMS_BEA_SELECT on its left`, at);
}

function negate(not: 'NOT' | undefined, operand: Expression): Expression {
  return not ? { kind: 'not', operand } : operand;
}

/** Compiles what a string literal holds, and moves a fault's position from that text into the selector's. */
function inside<T>(literal: Token, compile: () => T): T {
  try {
    return compile();
  } catch (error) {
    if (!(error instanceof SelectorFault)) throw error;
    const written = (literal.value as string).slice(0, error.at).replaceAll("'", "''");
    throw new SelectorFault(error.message, literal.at + 1 + written.length);
  }
}
