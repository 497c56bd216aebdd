import type { Command } from 'commander';
import type { ConnectionStatus } from '../../admin/connections.js';
import { age, print, printJson, report, type Shown, table } from '../output.js';
import { define, reaching } from './define.js';

const TITLES = ['CLIENT', 'USER', 'ADDRESS', 'AGE>', 'HOLDS>', 'SENT>', 'ACKNOWLEDGED>', 'CONSUMES'];

export function addConnectionCommands(program: Command): void {
  const list = define(
    program,
    'connections',
    "list the processes that are connected to a server's broker",
    'connections',
  );
  reaching(list, async (api, _, { json }: Shown) => {
    const connections = await api.get<ConnectionStatus[]>('connections');
    if (json) return printJson(connections);
    const rows = connections.map((each) => [
      each.clientId,
      each.user,
      each.address,
      age(Date.now() - each.since),
      each.unacknowledged,
      each.sent,
      each.acknowledged,
      each.consumes.join(', '),
    ]);
    print(rows.length > 0 ? table(TITLES, rows) : 'No client is connected.');
  });

  const disconnect = define(
    program,
    'disconnect <client>',
    'close one of those connections, and put its messages back',
    'disconnect worker-3',
  );
  reaching(disconnect, async (api, [client = ''], options: Shown) => {
    const answer = await api.post(`connections/${encodeURIComponent(client)}/close`, {});
    report(options, answer, `Closed the connection of ${client}. If it is alive, it connects again.`);
  });
}
