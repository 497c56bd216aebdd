import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { tempFolder } from '../support/folders.js';
import { notesIn, runProgram } from './program.js';
import { bodiesOf, openStore } from './store.js';

const KILLS = 20;
const UNITS = [0, 1, 2, 3, 4, 5];

/** For each unit, the count in its last note of that kind. */
function countsOf(notes: string[], kind: string) {
  return UNITS.map((unit) => Number(notes.findLast((note) => note.startsWith(`${kind} ${unit} `))?.split(' ')[2] ?? 0));
}

describe('a forwarding app that is killed at random moments', () => {
  it('forwards every send exactly once, in order within its unit', { timeout: 180_000 }, async () => {
    const folder = tempFolder();
    const moment = fc.record({ reports: fc.integer({ min: 10, max: 150 }), microseconds: fc.nat(2000) });
    let killsDuringSends = 0;
    let killsDuringForwards = 0;
    let seen = 0;

    for (const { reports, microseconds } of fc.sample(fc.noBias(moment), { seed: 4, numRuns: KILLS })) {
      const { child, ended } = runProgram('forwarder', folder, { confirmed: countsOf(notesIn(folder), 'confirmed') });
      let left = reports;
      child.on('message', () => {
        if (--left !== 0) return;
        // Spreads the kills over the phases of a write.
        for (const end = performance.now() + microseconds / 1000; performance.now() < end; );
        child.kill('SIGKILL');
      });
      expect(await ended).toBe('SIGKILL');
      const notes = notesIn(folder);
      if (String(countsOf(notes, 'sending')) !== String(countsOf(notes, 'confirmed'))) killsDuringSends++;
      if (notes.slice(seen).some((note) => note.startsWith('ran'))) killsDuringForwards++;
      seen = notes.length;
    }

    const confirmed = countsOf(notesIn(folder), 'confirmed');
    const limit = Math.max(...countsOf(notesIn(folder), 'sending'));
    expect(await runProgram('forwarder', folder, { confirmed, limit }).outcome).toBe('finished');

    const app = await openStore(folder);
    const output = (await bodiesOf(app, 'output')) as { unit: number; n: number }[];
    for (const unit of UNITS) {
      const forwarded = output.filter((body) => body.unit === unit).map(({ n }) => n);
      expect(forwarded).toEqual(Array.from({ length: limit }, (_, n) => n));
    }
    expect(await bodiesOf(app, 'input.errors')).toEqual([]);

    // Only a multiple of 7 fails, so any other message that ran twice was cut short by a kill.
    const runs = notesIn(folder).filter((note) => note.startsWith('ran') && Number(note.split(' ')[2]) % 7 !== 0);
    expect(runs.length - new Set(runs).size).toBeGreaterThan(0);
    expect(killsDuringSends).toBeGreaterThanOrEqual(KILLS / 2);
    expect(killsDuringForwards).toBeGreaterThanOrEqual(KILLS / 2);
  });
});
