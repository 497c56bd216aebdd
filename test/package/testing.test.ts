import { describe, expect, it } from 'vitest';
import { node, project, root, tsc } from './project.js';

describe('beanpost/testing', () => {
  it('has typed bodies, replies and stand-ins, and leaves no timer after `await using`', async () => {
    const folder = project(['tested.ts'], { lib: ['es2024', 'esnext.disposable'] });
    expect(await node(folder, [tsc])).toBe('');
    expect(await node(folder, ['out/tested.js'])).toBe('7 2 []');
  });

  it('runs the example under node:test', async () => {
    const args = ['--import', 'tsx', '--test-reporter=tap', 'examples/testing/place-order.test.ts'];
    expect(await node(root, args)).toMatch(/# pass 4\n# fail 0\n/);
  });
});
