import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { onTestFinished } from 'vitest';
import { WebSocket } from 'ws';
import { type Cell, FrameWriter } from '../../src/provider/frames/frame.js';
import { ASK, CLIENT_ID_HEADER, INSTANCE_HEADER, PROTOCOL, TELL } from '../../src/provider/remote/protocol.js';
import { TOKEN } from '../support/remote.js';

/** A cell, or what stands for one: JSON in a blob, or a body. */
export type Part = Cell | { json: unknown } | { body: string | Uint8Array };

export function frameOf(...items: Part[][]): Buffer {
  const frame = new FrameWriter();
  const cellOf = (part: Part) =>
    typeof part !== 'object' || part === null ? part : 'body' in part ? frame.blob(part.body) : frame.json(part.json);
  for (const item of items) frame.add(item.map(cellOf));
  return frame.finish();
}

export const call = (number: number, name: string, ...parameters: unknown[]): Part[] => [
  ASK.call,
  number,
  name,
  { json: parameters },
];

export function dialRaw(url: string, protocol = PROTOCOL) {
  const id = randomUUID();
  const headers = { authorization: `Bearer ${TOKEN}`, [CLIENT_ID_HEADER]: id, [INSTANCE_HEADER]: id };
  const socket = new WebSocket(`${url}/broker`, protocol, { headers }).on('error', () => {});
  onTestFinished(() => socket.terminate());
  return socket;
}

/** A client that sends whatever it is given, and no heartbeats. */
export async function rawClient(url: string) {
  const socket = dialRaw(url);
  const closed = new Promise<string>((resolve) => socket.on('close', (_, reason) => resolve(String(reason))));
  const answers = new Map<number, () => void>();
  socket.on('message', (frame: Buffer) => {
    const items: number[][] = JSON.parse(frame.toString('utf8', 4, 4 + frame.readUInt32BE()));
    for (const [kind, number = 0] of items) if (kind === TELL.answer) answers.get(number)?.();
  });
  await once(socket, 'message');
  let lastCall = 1e9;
  /** Resolves once the server has read the frame, to whether the connection goes on. */
  const survives = (frame: Buffer | string) =>
    new Promise<boolean>((resolve) => {
      answers.set(++lastCall, () => resolve(true));
      void closed.then(() => resolve(false));
      socket.send(frame);
      socket.send(frameOf(call(lastCall, 'storage')));
    });
  return { socket, closed, survives };
}
