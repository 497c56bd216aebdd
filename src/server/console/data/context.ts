import { type ComponentChild, createContext } from 'preact';
import { useContext } from 'preact/hooks';
import type { Place } from '../../../session/link.js';
import type { Rights } from '../../rights.js';
import type { OverviewAnswer } from '../../served.js';
import type { Api } from './api.js';
import type { Sample } from './history.js';

export interface ConsoleState {
  readonly api: Api;
  readonly overview: OverviewAnswer;
  readonly history: readonly Sample[];
  /** For leaving out what the user may not do. The server has the last word. */
  readonly rights: Rights;
  /** Rises with each change made here, so that what is shown is read again. */
  readonly revision: number;
  /** Tells the user what was done, and raises `revision`. */
  changed(report: string): void;
  /** Shows a dialog, which lasts even if new figures take away the button that opened it. */
  open(dialog: ComponentChild): void;
}

export const ConsoleContext = createContext<ConsoleState | undefined>(undefined);

export function useConsole(): ConsoleState {
  return useContext(ConsoleContext) as ConsoleState;
}

/** Defined where looking at messages takes them for a moment. */
export function useReach({ provider }: Place): number | undefined {
  return useConsole().overview.providers.find(({ name }) => name === provider)?.reach;
}
