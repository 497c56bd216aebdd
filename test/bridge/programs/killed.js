import { bridge, createApp, queue } from 'beanpost';
import { Broker } from '../../../dist/provider/built-in/broker.js';
import { SqliteStore } from '../../../dist/provider/built-in/sqlite/sqlite-store.js';

const [source, folder, guarantee] = process.argv.slice(2);

// Dies when the target has stored a message that the source has not been told of.
const target = new Broker(new SqliteStore(folder));
const commit = target.commit.bind(target);
let stored = 0;
target.commit = async (...args) => {
  await commit(...args);
  if (++stored === 100) process.kill(process.pid, 'SIGKILL');
};

process.on('disconnect', () => process.exit(1));
const bridges = [bridge({ from: queue('outbox'), to: queue('inbox', { provider: target }), guarantee })];
await createApp({ provider: source, logger: false, bridges }).start();
