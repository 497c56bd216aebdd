import { setTimeout } from 'node:timers/promises';
import type { Event } from './checker/events.js';
import type { Member } from './member.js';
import type { seeded } from './random.js';
import type { Rig } from './rig.js';
import { isTrueWithin } from './waiting.js';

type Random = ReturnType<typeof seeded>;

export interface Fault {
  /** Two faults at once never have the same target. */
  readonly target: string;
  readonly detail?: string;
  readonly isGentle?: boolean;
  /** Another fault at the same time would keep it from striking. */
  readonly isAlone?: boolean;
  /** Resolves once it is over: to `false` if it never struck. */
  inflict(): Promise<unknown>;
}

export interface FaultKind {
  readonly name: string;
  appliesTo(rig: Rig): boolean;
  /** Makes every choice, so that the seed alone decides them. An outage lasts `span` ms. */
  plan(rig: Rig, random: Random, span: number): Fault;
}

/** For a running app to reach an armed point. */
const PATIENCE = 8_000;
const MESSAGE_POINTS = ['send', 'deliver', 'onMessage', 'acknowledge'];
const OUTBOX_POINTS = ['begin', 'commit', 'afterDatabaseCommit', 'afterBrokerCommit', 'afterCleanUp'];

const isUp = async (member: Member) => (await member.ask('health').catch(() => undefined))?.status === 'up';
const always = () => true;
/** What `memory:` holds is promised only for the life of its process. */
const isDurable = ({ setUp }: Rig) => setUp.store !== 'memory';
const brokerOf = ({ members }: Rig) => members.find(({ roles }) => roles.includes('broker'));
const clientsOf = (rig: Rig) => rig.members.filter((member) => member !== brokerOf(rig));
const workersOf = ({ members }: Rig) => members.filter(({ roles }) => roles.includes('worker'));

function clientEnding(name: 'kill' | 'restart'): FaultKind {
  return {
    name,
    appliesTo: isDurable,
    plan(rig, random) {
      const member = random.pick(clientsOf(rig));
      return { target: member.name, isGentle: name === 'restart', inflict: () => member[name]() };
    },
  };
}

const freeze: FaultKind = {
  name: 'freeze',
  appliesTo: always,
  plan({ members }, random, span) {
    const member = random.pick(members);
    return {
      target: member.name,
      async inflict() {
        const thaw = member.freeze();
        await setTimeout(span);
        thaw();
      },
    };
  },
};

function onLine(name: string, begin: 'cut' | 'refuse' | 'stall', end: ('cut' | 'pass')[]): FaultKind {
  return {
    name,
    appliesTo: always,
    plan({ lines }, random, span) {
      const { name: target, proxy } = random.pick(lines);
      return {
        target,
        async inflict() {
          proxy[begin]();
          if (end.length > 0) await setTimeout(span);
          for (const step of end) proxy[step]();
        },
      };
    },
  };
}

function atPoint(action: 'kill' | 'throw' | 'drop' | 'pause'): FaultKind {
  return {
    name: `${action} at a named point`,
    // A process that restarts to be armed would come back as the standby, which reaches no point.
    appliesTo: (rig) => isDurable(rig) && !rig.setUp.hasStandby,
    plan(rig, random, span) {
      const member = random.pick(workersOf(rig));
      const frequent = [
        ...MESSAGE_POINTS,
        ...OUTBOX_POINTS,
        ...(rig.setUp.hasTwoPhases ? ['prepare', 'afterPrepare'] : []),
      ];
      const point = random.pick([...frequent, ...frequent, 'connect', 'recover', 'rollback']);
      const nth = frequent.includes(point) ? random.between(1, 20) : 1;
      const detail = `${point}:${action} nth=${nth}${action === 'pause' ? ` duration=${span}` : ''}`;
      return {
        target: member.name,
        detail,
        async inflict() {
          const hasFired = await member.arm(detail);
          await isTrueWithin(8 * PATIENCE, async () => hasFired() || isUp(member));
          if (!(await isTrueWithin(PATIENCE, hasFired))) {
            await member.restart();
            return false;
          }
          return action === 'pause' ? setTimeout(span) : true;
        },
      };
    },
  };
}

/** One process's clock jumps. Afterwards all agree again, on the later time, so that no due time is left far ahead. */
function clockJump(name: string, sign: 1 | -1): FaultKind {
  return {
    name,
    appliesTo: always,
    plan({ members, clock }, random, span) {
      const member = random.pick(members);
      const jump = sign * random.pick([500, 5_000, 60_000, 300_000]);
      return {
        target: 'clock',
        detail: `${member.name} by ${jump} ms`,
        isGentle: true,
        async inflict() {
          member.shiftClock(clock.offset + jump);
          await setTimeout(span);
          clock.offset += Math.max(jump, 0);
          for (const each of members) each.shiftClock(clock.offset);
        },
      };
    },
  };
}

function brokerRestart(name: string, signal: 'SIGKILL' | 'SIGTERM'): FaultKind {
  return {
    name,
    appliesTo: (rig) => Boolean(brokerOf(rig) ?? rig.rabbitMq?.node),
    plan: (rig) => ({
      target: 'broker',
      async inflict() {
        await brokerOf(rig)?.[signal === 'SIGKILL' ? 'kill' : 'restart']();
        await rig.rabbitMq?.node?.kill(signal);
        await rig.rabbitMq?.node?.start();
      },
    }),
  };
}

function databaseRestart(name: string, signal: 'SIGQUIT' | 'SIGINT'): FaultKind {
  return {
    name,
    appliesTo: always,
    plan: ({ postgres }) => ({
      // PostgreSQL cannot recover on a full disk.
      target: 'disk',
      detail: 'PostgreSQL',
      inflict: () => postgres.kill(signal).then(postgres.start),
    }),
  };
}

const fullDisk: FaultKind = {
  name: 'full disk',
  appliesTo: ({ disk }) => disk.canFill,
  plan: ({ disk }, _, span) => ({
    target: 'disk',
    async inflict() {
      await disk.fill();
      await setTimeout(span);
      await disk.fill(); // What the stores have given back meanwhile.
      await setTimeout(span / 2);
      await disk.free();
    },
  }),
};

/** A job that kills every process that handles it, until it is parked. */
const poison: FaultKind = {
  name: 'poisonous message',
  appliesTo: (rig) => isDurable(rig) && !rig.setUp.hasStandby,
  plan: ({ members, history }) => ({
    target: 'jobs',
    isAlone: true,
    async inflict() {
      const start = history.read().length;
      const sender = members.find(({ roles }) => roles.includes('sender'));
      await sender?.ask('poison').catch(() => {}); // It may be the first to die.
      const since = () => history.read().slice(start);
      const sent = since().find(
        (event): event is Event<'sending'> => event.type === 'sending' && event.fate === 'poison',
      );
      const isSeenIn = (source: string) => () =>
        since().some((event) => event.type === 'began' && event.key === sent?.key && event.source === source);
      return (
        (await isTrueWithin(PATIENCE, isSeenIn('jobs'))) && isTrueWithin(8 * PATIENCE, isSeenIn('jobs.errors'), 200)
      );
    },
  }),
};

/** The owner of a store falls silent until its standby has taken over, and then carries on as if nothing had happened. */
const silentOwner: FaultKind = {
  name: 'silent owner',
  appliesTo: ({ setUp }) => Boolean(setUp.hasStandby),
  plan({ members, lines }, random) {
    const isFrozen = random.chance(0.5);
    return {
      target: 'owner',
      detail: isFrozen ? 'frozen' : 'cut off',
      isAlone: true,
      async inflict() {
        const [first, second] = members as [Member, Member];
        const [owner, standby] = (await isUp(first)) ? [first, second] : [second, first];
        const { proxy } = lines.find(({ name }) => name === `${owner.name} to broker`) as (typeof lines)[number];
        const end = isFrozen ? owner.freeze() : proxy.pass;
        if (!isFrozen) proxy.stall();
        const wasReplaced = await isTrueWithin(5 * PATIENCE, () => isUp(standby), 200);
        end();
        return wasReplaced;
      },
    };
  },
};

const faultKinds: readonly FaultKind[] = [
  clientEnding('kill'),
  clientEnding('restart'),
  freeze,
  brokerRestart('broker crash', 'SIGKILL'),
  brokerRestart('broker restart', 'SIGTERM'),
  databaseRestart('database crash', 'SIGQUIT'),
  databaseRestart('database restart', 'SIGINT'),
  onLine('cut', 'cut', []),
  onLine('outage', 'refuse', ['pass']),
  onLine('stall', 'stall', ['pass']),
  onLine('stall and cut', 'stall', ['cut', 'pass']),
  fullDisk,
  poison,
  silentOwner,
  clockJump('clock forward', 1),
  clockJump('clock back', -1),
  atPoint('kill'),
  atPoint('throw'),
  atPoint('drop'),
  atPoint('pause'),
];

/** Those of `names`, or of all, that can strike this rig. */
export function faultKindsFor(rig: Rig, names: readonly string[] | undefined) {
  const known = faultKinds.map(({ name }) => name);
  const unknown = names?.find((name) => !known.includes(name));
  if (unknown) throw new Error(`There is no kind of fault "${unknown}". Choose from: ${known.join(', ')}.`);
  const kinds = faultKinds.filter((kind) => (names ?? known).includes(kind.name) && kind.appliesTo(rig));
  if (kinds.length === 0) throw new Error(`None of these faults applies to "${rig.setUp.name}": ${names?.join(', ')}.`);
  return kinds;
}
