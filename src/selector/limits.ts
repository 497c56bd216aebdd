/** Lengths are in UTF-16 code units. docs/selectors.md lists these. */
export const SELECTOR_LIMITS = {
  length: 1024 * 1024,
  /** Parentheses, NOT and signs, inside one another. */
  depth: 100,
  likeLength: 1024,
  pathLength: 1024,
  /** What one XPath may spend on one document. A step is a node visited, an operation, or a few characters read. */
  xpathSteps: 2_000_000,
} as const;
