import type { JSX } from 'preact';
import type { Failure } from '../../../core/failure.js';
import type { ShownMessage } from '../../shown-message.js';
import { counted, dateOf, size } from '../ui/format.js';
import { Facts } from '../ui/frame.js';
import { ErrorLine, Reason, Stack } from './failure.js';

export function FailureFacts({ failure }: { readonly failure: Failure }): JSX.Element {
  const { reason, origin, attempts, timestamp, error, firstError } = failure;
  return (
    <section class="failure" aria-label="Failure">
      <ErrorLine error={error} />
      <p class="about">
        <Reason reason={reason} />
        <span>
          in {origin} · {counted(attempts, 'attempt')} · {dateOf(timestamp)}
        </span>
      </p>
      <Stack error={error} />
      {firstError && firstError.message !== error.message && (
        <>
          <h3>The first attempt failed differently</h3>
          <ErrorLine error={firstError} />
          <Stack error={firstError} />
        </>
      )}
    </section>
  );
}

export function MessageFacts({ message }: { readonly message: ShownMessage }): JSX.Element {
  const { unitOfWork, expiration, due } = message;
  const properties = Object.entries(message.properties);
  return (
    <>
      {properties.length > 0 && (
        <section>
          <h3>Properties</h3>
          <Facts facts={properties.map(([name, value]) => [name, <code key={name}>{JSON.stringify(value)}</code>])} />
        </section>
      )}
      <section>
        <h3>Headers</h3>
        <Facts
          facts={[
            ['Id', <code key="id">{message.id}</code>],
            ['Sent', dateOf(message.timestamp)],
            ['Due', due === undefined ? undefined : dateOf(due)],
            ['Expires', expiration === undefined ? undefined : dateOf(expiration)],
            ['Type', message.type],
            ['Correlation id', message.correlationId],
            ['Reply to', message.replyTo],
            ['Unit of order', message.unitOfOrder],
            ['Unit of work', unitOfWork && `${unitOfWork.name}, part ${unitOfWork.sequence}`],
            ['Parts', message.parts],
            ['Priority', message.priority],
            ['Attempts here', message.attempts],
            ['Persistent', message.persistent ? 'yes' : 'no'],
            ['Content type', message.contentType],
            ['Stored size', size(message.size)],
          ]}
        />
      </section>
    </>
  );
}
