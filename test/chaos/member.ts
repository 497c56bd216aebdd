import { type ChildProcess, fork } from 'node:child_process';
import { once } from 'node:events';
import { setTimeout } from 'node:timers/promises';
import type { Recorder } from './history-file.js';
import type { Role } from './set-ups.js';

const EXEC_ARGV = ['--expose-gc', '--import', new URL('programs/clock.js', import.meta.url).href];
/** Before an app that could not start tries again. */
const RESTART_PAUSE = 200;

interface Answers {
  health: { status: string; problems: string[] };
  backlog: { place: string; count: number }[];
  measure: { heap: number; rss: number; handles: number };
  rest: undefined;
  poison: undefined;
  stop: undefined;
}

interface Reply {
  readonly id: number;
  readonly answer?: unknown;
  readonly error?: string;
}

/** One run of the program. */
interface Life {
  readonly child: ChildProcess;
  readonly listening: Promise<unknown>;
  readonly ended: Promise<void>;
  readonly askers: Map<number, (reply: Reply) => void>;
  errorOutput: string;
}

/** A process of the workload, and the supervisor that starts it again whenever it ends. */
export class Member {
  private life!: Life;
  private lives = 0;
  private questions = 0;
  private clockOffset = 0;
  private isResting = false;
  private isRetired = false;
  /** `BEANPOST_FAULTS` for the next life. */
  private faults = '';

  constructor(
    readonly name: string,
    readonly roles: readonly Role[],
    private readonly launch: { program: string; settings: object; environment: NodeJS.ProcessEnv },
    private readonly record: Recorder,
  ) {
    this.spawn();
  }

  /** Rejects if the process dies first. */
  async ask<Command extends keyof Answers>(command: Command): Promise<Answers[Command]> {
    const { child, listening, ended, askers } = this.life;
    const id = ++this.questions;
    const replied = new Promise<Reply>((resolve) => askers.set(id, resolve));
    void listening.then(() => child.send({ id, command }, ignore));
    const reply = await Promise.race([replied, ended]);
    askers.delete(id);
    if (!reply || reply.error !== undefined) throw new Error(reply?.error ?? `${this.name} has ended.`);
    return reply.answer as Answers[Command];
  }

  async kill() {
    const { child, ended } = this.life;
    child.kill('SIGKILL');
    await ended;
  }

  /** Stops the process as if its machine had frozen, until the result is called. */
  freeze() {
    const { child } = this.life;
    child.kill('SIGSTOP');
    return () => child.kill('SIGCONT');
  }

  /** Stops the app in order. Resolves once its next life, which has `faults`, has begun. */
  async restart(faults = '') {
    const { ended } = this.life;
    this.faults = faults;
    await this.ask('stop').catch(ignore);
    await ended;
  }

  /** Restarts with `faults`, and resolves to a function that says whether one has fired. */
  async arm(faults: string) {
    await this.restart(faults);
    const { life } = this;
    return () => life.errorOutput.includes('fault injected:');
  }

  shiftClock(offset: number) {
    this.clockOffset = offset;
    this.tell({ clockOffset: offset });
  }

  /** For this life only, and with no answer. */
  tell(news: { clockOffset: number } | { isBehind: boolean }) {
    this.life.child.send(news, ignore);
  }

  /** It sends no more, in this life or another. */
  async rest() {
    this.isResting = true;
    await this.ask('rest').catch(ignore);
  }

  async retire(how: 'restart' | 'kill') {
    this.isRetired = true;
    await this[how]();
  }

  private spawn() {
    const name = `${this.name}${++this.lives}`;
    const settings = { ...this.launch.settings, life: name, roles: this.roles, isResting: this.isResting };
    const env = { ...this.launch.environment, CLOCK_OFFSET: String(this.clockOffset), BEANPOST_FAULTS: this.faults };
    const child = fork(this.launch.program, [JSON.stringify(settings)], {
      env,
      execArgv: EXEC_ARGV,
      stdio: ['ignore', 'inherit', 'pipe', 'ipc'],
    });
    this.faults = '';
    const ended = once(child, 'close').then(async ([code, signal]) => {
      const how = `${signal ?? code} ${life.errorOutput.slice(-2000)}`.trim();
      this.record('exited', { life: name, how, wasExpected: code === 0 || signal === 'SIGKILL' });
      if (signal !== 'SIGKILL' && !this.faults) await setTimeout(RESTART_PAUSE);
      if (!this.isRetired) this.spawn();
    });
    const life: Life = { child, listening: once(child, 'message'), ended, askers: new Map(), errorOutput: '' };
    child.on('message', (reply: Reply) => life.askers.get(reply.id)?.(reply));
    child.stderr?.on('data', (chunk) => {
      life.errorOutput += chunk;
    });
    this.life = life;
  }
}

function ignore() {}
