import type { ComponentChildren, JSX } from 'preact';
import { useState } from 'preact/hooks';
import type { DestinationStatus } from '../../../admin/overview.js';
import { useConsole, useReach } from '../data/context.js';
import { number } from '../ui/format.js';
import { Empty, Notice } from '../ui/states.js';

interface Props {
  readonly destination: DestinationStatus;
  /** The user has just asked, by a search. */
  readonly isAsked?: boolean;
  readonly children: ComponentChildren;
}

export function ReachNotice({ reach }: { readonly reach: number | undefined }): JSX.Element | null {
  if (reach === undefined) return null;
  return (
    <Notice tone="info" title="Browsing is bounded on this broker">
      A look reaches only the first {number(reach)} messages, and none that a consumer holds. It takes them for a moment
      and puts them back, which raises the broker's delivery counts. It costs them no attempt.
    </Notice>
  );
}

/** Where a look takes messages from consumers, holds back `children` until the user asks, and again after each change. */
export function LookGate({ destination, isAsked, children }: Props): JSX.Element {
  const { revision } = useConsole();
  const reach = useReach(destination);
  // Decided once, or a consumer that comes and goes would cause a look each time.
  const [isHarmless] = useState(reach === undefined || (destination.isParking && destination.consumers === 0));
  const [askedAt, ask] = useState(isAsked ? revision : undefined);
  if (isHarmless || askedAt === revision) return <>{children}</>;
  return (
    <Empty title="Messages here are read only when you ask">
      <button type="button" onClick={() => ask(revision)}>
        Look at the messages
      </button>
    </Empty>
  );
}
