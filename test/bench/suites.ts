import { HOW_TO_GET_POSTGRES, installedPostgres, startPostgres } from '../support/postgres-server.js';
import { HOW_TO_GET_RABBITMQ, installedRabbitMqs, startRabbitMq } from '../support/rabbitmq-node.js';
import { startRedis } from './redis.js';

export interface Entrant {
  readonly label: string;
  /** A file in `subjects`. */
  readonly subject: string;
  readonly address: string;
  /** It shows what is possible, and is not a peer to compare with. */
  readonly isCeiling?: boolean;
}

/** Starts the servers for one provider's comparison. The first entrant is beanpost. */
export type Suite = (folder: string) => Promise<{ entrants: Entrant[]; stop(): Promise<unknown> }>;

export const suites: Record<string, Suite> = {
  async 'built-in'(folder) {
    const { address, stop } = await startRedis(folder);
    const entrants = [
      { label: 'beanpost', subject: 'beanpost', address: folder },
      { label: 'bullmq', subject: 'bullmq', address },
    ];
    return { entrants, stop };
  },

  async postgres(folder) {
    const bin = installedPostgres();
    if (!bin) throw new Error(HOW_TO_GET_POSTGRES);
    const { url, stop } = await startPostgres(bin);
    const entrants = [
      { label: 'beanpost', subject: 'beanpost', address: url() },
      { label: 'beanpost on a file', subject: 'beanpost', address: folder, isCeiling: true },
    ];
    return { entrants, stop };
  },

  async rabbitmq() {
    const bin = installedRabbitMqs().at(-1);
    if (!bin) throw new Error(HOW_TO_GET_RABBITMQ);
    const { nodes, stop } = await startRabbitMq(bin);
    const address = `amqp://guest:guest@127.0.0.1:${nodes[0]?.port}`;
    const frameworks = [100, 1000].flatMap((prefetch) =>
      ['rabbitmq-client', 'golevelup', 'nestjs'].map((subject) => ({
        label: `${subject}@${prefetch}`,
        subject,
        address: `${address}#${prefetch}`,
      })),
    );
    const ceiling = { label: 'amqplib', subject: 'amqplib', address, isCeiling: true };
    return { entrants: [{ label: 'beanpost', subject: 'beanpost', address }, ...frameworks, ceiling], stop };
  },
};
