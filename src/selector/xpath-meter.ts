import type { Document, Element, Node } from '@xmldom/xmldom';
import { SELECTOR_LIMITS } from './limits.js';
import {
  type Context,
  type NodeSet,
  type PathTerm,
  type Result,
  type Step,
  type Term,
  xpathLibrary,
} from './xpath-library.js';

// XPath can take time to a high power of a document's size, and the library adds quadratic costs of its own in removing
// duplicates and ordering nodes. This file replaces those, and makes all the rest count against a budget. It changes
// only our own parsed paths and documents, never the library, which the user's program may share.

const CHARACTERS_PER_STEP = 8;
const STEPS_PER_ORDERING = 0.25;
/** For `lang()` and the `preceding` axis, which do work that cannot be counted from here. */
const STEPS_WHEN_COSTLY = 64;
const XMLNS = 'http://www.w3.org/2000/xmlns/';
const PRECEDES = 2;
const FOLLOWS = 4;

/** Evaluation is synchronous and never nested, so one counter serves. */
let left = 0;

/** Throws once `evaluate` has used up its budget. */
export function withinBudget<T>(evaluate: () => T): T {
  left = SELECTOR_LIMITS.xpathSteps;
  return evaluate();
}

function spend(steps: number): void {
  left -= steps;
  if (left < 0) throw new RangeError('This XPath takes too many steps on this document.');
}

export function meterTerm(term: Term): void {
  const { PathExpr, FunctionCall } = xpathLibrary();
  const evaluate =
    term instanceof PathExpr ? (context: Context) => followPath(term, context) : term.evaluate.bind(term);
  const steps = term instanceof FunctionCall && term.functionName === 'lang' ? STEPS_WHEN_COSTLY : 1;
  term.evaluate = (context) => {
    const result = evaluate(context);
    spend(steps + (result.str?.length ?? 0) / CHARACTERS_PER_STEP);
    return result;
  };
}

export function meterStep(step: Step): void {
  const { nodeTest, axis } = step;
  const steps = axis === xpathLibrary().Step.PRECEDING ? STEPS_WHEN_COSTLY : 1;
  step.nodeTest = {
    matches(node, context) {
      spend(steps);
      // In XPath a namespace declaration is not an attribute.
      return node.namespaceURI !== XMLNS && nodeTest.matches(node, context);
    },
  };
}

/** Numbers a document's nodes, so that two are ordered at once. Returns them in that order. */
export function meterDocument(document: Document): Iterable<Node> {
  const places = new Map<Node, number>();
  function compare(this: Node, other: Node): number {
    spend(STEPS_PER_ORDERING);
    return (places.get(other) as number) < (places.get(this) as number) ? PRECEDES : FOLLOWS;
  }
  const visit = (node: Node): void => {
    places.set(node, places.size);
    node.compareDocumentPosition = compare;
    for (const attribute of (node as Element).attributes ?? []) visit(attribute);
    for (let child = node.firstChild; child; child = child.nextSibling) visit(child);
  };
  visit(document);
  return places.keys();
}

function followPath(path: PathTerm, context: Context): Result {
  const { PathExpr } = xpathLibrary();
  const own = context.clone();
  const start = path.applyFilter(context, own);
  if ('nonNodes' in start) return start.nonNodes;
  let nodes = path.locationPath?.absolute ? [PathExpr.getRoot(own, start.nodes)] : start.nodes;
  for (const step of path.locationPath?.steps ?? []) nodes = distinct(PathExpr.applySteps([step], own, nodes));
  return nodeSet(nodes);
}

function nodeSet(nodes: Node[]): NodeSet {
  return Object.assign(new (xpathLibrary().XNodeSet)(), { nodes, size: nodes.length, union, stringForNode });
}

function union(this: NodeSet, other: NodeSet): NodeSet {
  return nodeSet(distinct([...this.nodes, ...other.nodes]));
}

function distinct(nodes: Node[]): Node[] {
  spend(nodes.length);
  return nodes.length < 2 ? nodes : [...new Set(nodes)];
}

function stringForNode(node: Node): string {
  let text = node.nodeValue ?? '';
  spend(1 + text.length / CHARACTERS_PER_STEP);
  for (let child = node.firstChild; child; child = child.nextSibling) {
    if (child.nodeType === child.COMMENT_NODE || child.nodeType === child.PROCESSING_INSTRUCTION_NODE) spend(1);
    else if (node.nodeType !== node.DOCUMENT_NODE || child.nodeType === child.ELEMENT_NODE)
      text += stringForNode(child);
  }
  return text;
}
