import { setTimeout } from 'node:timers/promises';
import { check } from './checker/check.js';
import type { Event } from './checker/events.js';
import { type FaultKind, faultKindsFor } from './faults.js';
import { Flow } from './flow.js';
import { seeded } from './random.js';
import type { Rig } from './rig.js';
import { isTrueWithin, resultWithin } from './waiting.js';

/** Far beyond what anything takes on a busy machine. */
const PATIENCE = 90_000;
const MOST_MISSES = 10;
const MOST_BACKLOG = 40;
const GOVERNING_INTERVAL = 250;

export interface Plan {
  readonly faults: number;
  /** The longest outage, in ms. */
  readonly longest: number;
  /** Default: all that apply. */
  readonly kinds?: readonly string[] | undefined;
}

class Stuck extends Error {}

/** Takes a rig from its start, through faults, to a history with nothing under way. */
export class Campaign {
  /** The kind of each fault that has struck. */
  readonly struck: string[] = [];
  /** Those that did not strike, such as a named point that was not reached in time. */
  readonly missed: string[] = [];
  private readonly random;
  private readonly flow: Flow;
  private count = 0;

  constructor(private readonly rig: Rig) {
    this.random = seeded(rig.seed, rig.setUp.name);
    this.flow = new Flow(rig.history);
  }

  /** Resolves to the history, which says so if the campaign had to give up. */
  async run(middle: () => Promise<void>): Promise<Event[]> {
    const { history, members } = this.rig;
    let end: Event[] | undefined;
    let cut = 0;
    const governor = setInterval(this.govern, GOVERNING_INTERVAL);
    try {
      await this.awaitFlow();
      await middle();
      await this.require('the senders to rest', Promise.all(members.map((member) => member.rest())));
      end = await this.drain();
      cut = history.read().length;
      // The broker goes last.
      for (const member of members.toReversed()) await this.require(`${member.name} to end`, member.retire('restart'));
    } catch (error) {
      if (!(error instanceof Stuck)) throw error;
      history.record('stuck', { waitingFor: error.message });
    } finally {
      clearInterval(governor);
    }
    const events = history.read();
    if (end) return [...end, ...events.slice(cut)];
    return [...events, ...(await this.inventory())];
  }

  /** In rounds of one or two faults at once. Messages must flow again after each. */
  async inflict({ faults, longest, kinds }: Plan) {
    const { rig, random } = this;
    const nextKind: () => FaultKind = random.deck(faultKindsFor(rig, kinds));
    const plan = () => {
      const kind = nextKind();
      // Most outages are short, and a few outlast heartbeats and timeouts.
      const span = random.between(50, random.chance(0.3) ? longest : longest / 5);
      return { kind: kind.name, wait: random.between(0, 300), ...kind.plan(rig, random, span) };
    };
    const goal = this.struck.length + faults;
    for (let next = plan(); this.struck.length < goal; ) {
      const first = next;
      const round = [first];
      next = plan();
      const canPair = next.target !== first.target && !first.isAlone && !next.isAlone;
      if (random.chance(0.6) && canPair && this.struck.length + 2 <= goal) {
        round.push(next);
        next = plan();
      }
      const numbers = await Promise.all(
        round.map(async ({ kind, wait, target, detail, isGentle = false, inflict }) => {
          await setTimeout(wait);
          const fault = ++this.count;
          rig.history.record('fault', { fault, kind, target, detail, isGentle });
          const outcome = await this.require(`the ${kind} of ${target} to end`, inflict());
          if (outcome === false) this.missed.push(detail ?? kind);
          else this.struck.push(kind);
          return fault;
        }),
      );
      await this.awaitFlow();
      for (const fault of numbers) rig.history.record('recovered', { fault });
      if (this.missed.length > goal + MOST_MISSES) throw new Stuck(`faults to strike, after ${this.missed.join('; ')}`);
    }
  }

  /** Until every process is up, a new order has gone the whole way, and a new request has been answered. */
  private async awaitFlow() {
    const { members, setUp } = this.rig;
    const missingSigns = this.flow.watch();
    let waits: string[] = [];
    const flows = await isTrueWithin(PATIENCE, async () => {
      const signs = missingSigns();
      const healths = await Promise.all(members.map((member) => resultWithin(PATIENCE, member.ask('health'))));
      const problems = healths.flatMap((health, index) =>
        health?.status === 'up' ? [] : `${members[index]?.name} (${health?.problems})`,
      );
      waits = [...signs, ...problems];
      return signs.length === 0 && problems.length === (setUp.hasStandby ? 1 : 0);
    });
    if (!flows) throw new Stuck(waits.join(', and '));
  }

  /** On a machine that cannot keep up, a backlog would otherwise grow for as long as the campaign lasts. */
  private readonly govern = () => {
    const isBehind = this.flow.backlog() > MOST_BACKLOG;
    for (const member of this.rig.members) member.tell({ isBehind });
  };

  /** Until all that is owed has been seen, nothing is left anywhere, and nothing happened while we looked. */
  private async drain() {
    const { history } = this.rig;
    let events: Event[] = [];
    const isDrained = async () => {
      const before = history.read().length;
      const inventory = await this.inventory();
      events = [...history.read(), ...inventory];
      const isQuiet = events.length === before + inventory.length;
      return isQuiet && check(events, ['leftovers', 'loss', 'rows', 'atomicity']).length === 0;
    };
    await isTrueWithin(PATIENCE, isDrained, 100);
    return events;
  }

  private async inventory() {
    const { members, databases, history, setUp } = this.rig;
    const answers = await Promise.all(members.map((member) => resultWithin(PATIENCE, member.ask('backlog'))));
    const backlogs = answers.filter((answer) => answer !== undefined);
    const silent = answers.length - backlogs.length - (setUp.hasStandby ? 1 : 0);
    if (silent > 0) backlogs.push([{ place: 'the list of processes that do not answer', count: silent }]);
    const stamp = { by: 'campaign', at: history.read().at(-1)?.at ?? 0 };
    const left = [...backlogs.flat(), ...(await databases.backlog())].map(
      (each): Event => ({ type: 'left', ...stamp, ...each }),
    );
    return [...left, ...(await databases.rows()).map((each): Event => ({ type: 'row', ...stamp, ...each }))];
  }

  private async require<Result>(what: string, work: Promise<Result>) {
    const outcome = await resultWithin(PATIENCE, Promise.allSettled([work]));
    if (!outcome) throw new Stuck(what);
    return work;
  }
}
