import { builtIn } from 'beanpost';
import { onTestFinished } from 'vitest';
import { gate } from '../support/wait.js';

/** A broker that holds back the second page of each move, purge or export until `release` is called. */
export function slowBroker(store = 'memory:') {
  const provider = builtIn({ store });
  const { admin } = provider;
  const [reached, released] = [gate(), gate<Error | undefined>()];
  const hold = async (cursor: string | undefined) => {
    if (cursor === undefined) return;
    reached.open();
    const fault = await released.opened;
    if (fault) throw fault;
  };
  const [withdraw, browse] = [admin.withdraw.bind(admin), admin.browse.bind(admin)];
  admin.withdraw = (name, range, matches) => hold(range.cursor).then(() => withdraw(name, range, matches));
  admin.browse = (name, range, view) => hold(range.cursor).then(() => browse(name, range, view));
  onTestFinished(() => released.open(undefined));
  return { provider, reached: reached.opened, release: (fault?: Error) => released.open(fault) };
}
