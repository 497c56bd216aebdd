import type { JSX } from 'preact';
import { useEffect, useRef } from 'preact/hooks';
import { Api, ApiError } from '../data/api.js';
import { useTask } from '../data/task.js';
import { Brand } from '../ui/icons.js';
import { Fault, Notice } from '../ui/states.js';

interface Props {
  /** The token that was in use has stopped working. */
  readonly wasRefused: boolean;
  signIn(token: string): void;
}

export function SignIn({ wasRefused, signIn }: Props): JSX.Element {
  const { isBusy, error, run } = useTask();
  const input = useRef<HTMLInputElement>(null);
  useEffect(() => {
    document.title = 'Sign in · beanpost';
    input.current?.focus();
  }, []);
  const check = async (): Promise<void> => {
    const token = input.current?.value.trim() ?? '';
    const wrong = new Error('The app does not know this token.');
    // Anything else cannot travel in a header.
    if (!/^[!-~]+$/.test(token)) throw wrong;
    await new Api(token).get({ path: 'beans' }).catch((thrown: unknown) => {
      throw thrown instanceof ApiError && thrown.status === 401 ? wrong : thrown;
    });
    signIn(token);
  };
  return (
    <main class="alone">
      <Brand />
      <form
        class="card sign-in"
        onSubmit={(event) => {
          event.preventDefault();
          run(check);
        }}
      >
        <h1>Sign in</h1>
        {wasRefused && !error && <Notice tone="warn">The app no longer accepts your token.</Notice>}
        <label class="field">
          Token
          <input ref={input} type="password" autocomplete="off" required />
        </label>
        <Fault error={error} />
        <button type="submit" class="primary" aria-disabled={isBusy}>
          Sign in
        </button>
        <p class="about">
          The token is the app's <code>http.token</code> option, or else <code>BEANPOST_TOKEN</code>, or else in the
          file <code>.beanpost/token</code> (with a file store, <code>token</code> in its directory). Only this tab
          keeps it.
        </p>
      </form>
    </main>
  );
}
