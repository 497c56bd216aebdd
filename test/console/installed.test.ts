import { existsSync } from 'node:fs';
import { expect, it } from 'vitest';
import { chromiumPath, HOW_TO_GET_CHROMIUM } from './chromium.js';

it('has Chromium to test the console in', ({ skip }) => {
  if (chromiumPath === undefined && process.env.CI !== 'true') {
    process.stderr.write(`The console's tests are skipped. ${HOW_TO_GET_CHROMIUM}\n`);
    skip();
  }
  expect(existsSync(chromiumPath ?? ''), HOW_TO_GET_CHROMIUM).toBe(true);
});
