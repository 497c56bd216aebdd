import type { JSX } from 'preact';
import { useMemo, useState } from 'preact/hooks';
import { Api } from './data/api.js';
import { useStored } from './data/stored.js';
import { useTheme } from './data/theme.js';
import { SignIn } from './pages/sign-in.js';
import { Shell } from './shell.js';

export function App(): JSX.Element {
  const theme = useTheme();
  // Two apps may be mounted on one origin, and neither must be sent the other's token.
  const [token, setToken] = useStored('sessionStorage', `beanpost.token:${Api.base}`);
  const [wasRefused, setRefused] = useState(false);
  const api = useMemo(() => (token === undefined ? undefined : new Api(token)), [token]);
  const signOut = (refused: boolean): void => {
    setRefused(refused);
    setToken(undefined);
  };
  return api ? (
    <Shell api={api} theme={theme} signOut={signOut} />
  ) : (
    <SignIn wasRefused={wasRefused} signIn={setToken} />
  );
}
