import { useEffect, useState } from 'preact/hooks';
import type { OverviewAnswer } from '../../served.js';
import { type Api, ApiError } from './api.js';
import { type Sample, withSample } from './history.js';

export interface Live {
  /** The last answer, which stays while the app cannot be reached. */
  readonly overview?: OverviewAnswer | undefined;
  readonly history: readonly Sample[];
  readonly error?: Error | undefined;
}

export const POLL_EVERY = 2_000;
const PATIENCE = 15_000;

/** Asks for the overview, which touches no message, while the tab is visible. A new `revision` asks at once. */
export function useLive(api: Api, revision: number, onRefused: () => void): Live {
  const [live, setLive] = useState<Live>({ history: [] });
  const isVisible = useVisible();
  useEffect(() => {
    if (!isVisible) return;
    const ended = new AbortController();
    let timer: ReturnType<typeof setTimeout> | undefined;
    const poll = async (): Promise<void> => {
      try {
        const signal = AbortSignal.any([ended.signal, AbortSignal.timeout(PATIENCE)]);
        const overview = await api.get<OverviewAnswer>({ path: 'overview' }, {}, signal);
        if (ended.signal.aborted) return;
        setLive(({ history }) => ({ overview, history: withSample(history, overview.destinations) }));
      } catch (error) {
        if (ended.signal.aborted) return;
        if (error instanceof ApiError && error.status === 401) return onRefused();
        setLive((before) => ({ ...before, error: error as Error }));
      }
      timer = setTimeout(poll, POLL_EVERY);
    };
    void poll();
    return () => {
      ended.abort();
      clearTimeout(timer);
    };
  }, [api, revision, isVisible]);
  return live;
}

function useVisible(): boolean {
  const [isVisible, setVisible] = useState(!document.hidden);
  useEffect(() => {
    const follow = (): void => setVisible(!document.hidden);
    document.addEventListener('visibilitychange', follow);
    follow();
    return () => document.removeEventListener('visibilitychange', follow);
  }, []);
  return isVisible;
}
