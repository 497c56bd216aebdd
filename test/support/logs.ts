import { pino } from 'pino';

/** A logger, and the lines it has written. */
export function recordLogs(level = 'info') {
  const lines: Record<string, unknown>[] = [];
  return { lines, logger: pino({ level }, { write: (line) => void lines.push(JSON.parse(line)) }) };
}
