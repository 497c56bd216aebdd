import { type ChildProcess, fork } from 'node:child_process';
import { once } from 'node:events';
import { setTimeout } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import type { Recorder } from './history-file.js';
import type { Role } from './set-ups.js';

const PROGRAM = fileURLToPath(new URL('programs/member.js', import.meta.url));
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

/** One run of the program. */
interface Life {
  readonly child: ChildProcess;
  readonly listening: Promise<unknown>;
  readonly ended: Promise<void>;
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
    private readonly settings: object,
    private readonly environment: NodeJS.ProcessEnv,
    private readonly record: Recorder,
  ) {
    this.spawn();
  }

  /** Rejects if the process dies first. */
  async ask<Command extends keyof Answers>(command: Command): Promise<Answers[Command]> {
    const { child, listening, ended } = this.life;
    const id = ++this.questions;
    const answered = new Promise<Answers[Command]>((resolve, reject) => {
      const hear = (message: { id?: number; answer: Answers[Command]; error?: string }) => {
        if (message.id !== id) return;
        child.off('message', hear);
        if (message.error === undefined) resolve(message.answer);
        else reject(new Error(message.error));
      };
      child.on('message', hear);
      void ended.then(() => reject(new Error(`${this.name} has ended.`)));
    });
    void listening.then(() => child.send({ id, command }, ignore));
    return answered;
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
    const settings = { ...this.settings, life: name, roles: this.roles, isResting: this.isResting };
    const env = { ...this.environment, CLOCK_OFFSET: String(this.clockOffset), BEANPOST_FAULTS: this.faults };
    const child = fork(PROGRAM, [JSON.stringify(settings)], {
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
    const life: Life = { child, listening: once(child, 'message'), ended, errorOutput: '' };
    child.stderr?.on('data', (chunk) => {
      life.errorOutput += chunk;
    });
    this.life = life;
  }
}

function ignore() {}
