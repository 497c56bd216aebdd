import { useEffect, useState } from 'preact/hooks';
import { useStored } from './stored.js';

export interface Theme {
  readonly isDark: boolean;
  toggle(): void;
}

const systemDark = matchMedia('(prefers-color-scheme: dark)');

export function useTheme(): Theme {
  const [chosen, choose] = useStored('localStorage', 'beanpost.theme');
  const [isSystemDark, setSystemDark] = useState(systemDark.matches);
  useEffect(() => {
    const follow = (): void => setSystemDark(systemDark.matches);
    systemDark.addEventListener('change', follow);
    return () => systemDark.removeEventListener('change', follow);
  }, []);
  const isDark = chosen === undefined ? isSystemDark : chosen === 'dark';
  // While rendering, so that the charts find the new colours when they draw.
  document.documentElement.dataset.theme = isDark ? 'dark' : 'light';
  // Choosing what the system has goes back to following it.
  return { isDark, toggle: () => choose(isDark !== isSystemDark ? undefined : isDark ? 'light' : 'dark') };
}
