import { queue } from 'beanpost';
import { describe, expect, it } from 'vitest';
import { tempFolder } from '../support/folders.js';
import { runProgram } from './program.js';
import { bodiesOf, openStore, storeWith } from './store.js';

const locked = (folder: string) => ({ code: 'STORE_LOCKED', message: expect.stringContaining(folder) });

describe('the lock on a file store', () => {
  it('refuses a second app in this process and then in another, until the first stops', async () => {
    const folder = await storeWith({ work: ['first'] });
    const owner = await openStore(folder);
    await expect(openStore(folder)).rejects.toMatchObject(locked(folder));
    // Closing any descriptor of a file drops a process's POSIX locks on it, so the refusal above could have freed it.
    expect(await runProgram('opener', folder).outcome).toBe('STORE_LOCKED');
    await owner.send(queue('work'), 'second');
    expect(await bodiesOf(owner, 'work')).toEqual(['first', 'second']);
    await owner.stop();
    expect(await runProgram('opener', folder).outcome).toBe('opened');
  });

  it('is freed when its holder is killed, and what that one confirmed is there', async () => {
    const folder = tempFolder();
    const holder = runProgram('opener', folder);
    expect(await holder.outcome).toBe('opened');
    await expect(openStore(folder)).rejects.toMatchObject(locked(folder));
    await holder.kill();
    expect(await bodiesOf(await openStore(folder), 'work')).toEqual(['from the child']);
  });
});
