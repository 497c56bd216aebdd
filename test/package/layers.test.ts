import { readdirSync, readFileSync } from 'node:fs';
import { join, posix } from 'node:path';
import { describe, expect, it } from 'vitest';
import { root } from './project.js';

/** A folder may import only from those before it. */
const LAYERS = 'core selector provider transaction session container bridge admin server app cli testing'.split(' ');

const files = readdirSync(join(root, 'src'), { recursive: true, encoding: 'utf8' })
  .map((file) => file.replaceAll('\\', '/'))
  .filter((file) => file.endsWith('.ts') && file.includes('/'));

const imports = files.flatMap((file) =>
  [...readFileSync(join(root, 'src', file), 'utf8').matchAll(/(?:from |import ?\(?)'(\.[^']*)'/g)].map(([, path]) => ({
    file,
    target: posix.join(posix.dirname(file), path as string),
  })),
);

function layerOf(path: string): number {
  return LAYERS.indexOf(path.split('/')[0] as string);
}

describe('the source', () => {
  it('has only folders with a place in the order', () => {
    expect(files.filter((file) => layerOf(file) < 0)).toEqual([]);
  });

  it('imports only from its own folder and those before it', () => {
    expect(imports).toContainEqual({ file: 'app/app.ts', target: 'core/errors.js' });
    expect(imports.filter(({ file, target }) => layerOf(target) < 0 || layerOf(target) > layerOf(file))).toEqual([]);
  });

  it('chooses a concrete provider only in app/ and testing/', () => {
    const concrete = imports.filter(({ target }) => /^provider\/(built-in|rabbitmq)\//.test(target));
    expect(concrete.filter(({ file }) => !/^(app|provider|testing)\//.test(file))).toEqual([]);
  });
});
