import { readFileSync } from 'node:fs';
import { compileSelector, type Properties } from 'beanpost';
import { expect, it } from 'vitest';
import { selectorOf } from '../../src/selector/selector.js';
import { envelope, refusal } from './support.js';

interface Case {
  selector: string;
  headers: {
    JMSMessageID?: string;
    JMSType?: string;
    JMSCorrelationID?: string;
    JMSPriority?: number;
    JMSTimestamp?: number;
    JMSDeliveryMode?: string;
  };
  properties: Properties;
  expect: boolean | 'invalid';
}

// The cases are model-written. The `checked` of each says what it was checked against.
const cases = readFileSync(new URL('cases.jsonl', import.meta.url), 'utf8')
  .trim()
  .split('\n')
  .map((line) => JSON.parse(line) as Case);

it('has every case', () => {
  expect(cases).toHaveLength(338);
});

it.each(cases)('$selector on $properties is $expect', ({ selector, headers, properties, expect: expected }) => {
  if (expected === 'invalid') {
    expect(refusal(selector)).toMatch(/at position \d+/);
    expect(() => selectorOf(selector)).toThrow(refusal(selector));
    return;
  }
  const message = {
    id: headers.JMSMessageID,
    type: headers.JMSType,
    correlationId: headers.JMSCorrelationID,
    priority: headers.JMSPriority,
    timestamp: headers.JMSTimestamp,
    persistent: headers.JMSDeliveryMode !== 'NON_PERSISTENT',
    properties,
  };
  expect(compileSelector(selector)(message)).toBe(expected);
  expect(selectorOf(selector)?.matches(envelope(message)) ?? true).toBe(expected);
});
