import { queue } from 'beanpost';
import { Broker } from '../../../dist/provider/built-in/broker.js';
import { bean, die, finish, note, start } from './common.js';

// Dies as soon as a retry is stored, before the message can be fetched again.
const { commit } = Broker.prototype;
Broker.prototype.commit = async function (sends, settlements) {
  await commit.call(this, sends, settlements);
  if (settlements.some(({ kind }) => kind === 'retry')) die();
};

const work = queue('work');
const failing = bean('Failing', work, { redelivery: { attempts: 4, delay: 10 } }, (_, { message }) => {
  note(`ran ${message.deliveryCount}`);
  throw new Error(`failure ${message.deliveryCount}`);
});

await finish(await start(failing), work);
