export type { Admin, BrowsePage, RequestStats } from './admin/admin.js';
export type {
  BrowseOptions,
  DeleteOptions,
  Flow,
  ImportOptions,
  RawSendOptions,
  ReplayOptions,
  SelectionOptions,
} from './admin/admin-options.js';
export type { AsyncApiInfo } from './admin/asyncapi.js';
export type { BrowsedMessage } from './admin/browsed.js';
export type { ConnectionStatus } from './admin/connections.js';
export type { FailureGroup, FailureReport } from './admin/failures.js';
export type { MessageLogOptions } from './admin/message-log.js';
export type { DestinationStats, DestinationStatus, ProviderStatus } from './admin/overview.js';
export type { Selection } from './admin/selection.js';
export { type App, createApp } from './app/app.js';
export type { AppOptions, StopOptions } from './app/app-options.js';
export { type BuiltInOptions, builtIn } from './app/built-in.js';
export type { AppHealth } from './app/health.js';
export { remote } from './app/remote.js';
export type { StopReport } from './app/runtime.js';
export { type Bridge, type BridgeEnd, type BridgeOptions, bridge, type Guarantee } from './bridge/bridge-options.js';
export type { BridgeStatus } from './bridge/running-bridge.js';
export type { BeanEntry } from './container/bean-definition.js';
export type {
  BatchOptions,
  BeanOptions,
  BeanSettings,
  BreakerOptions,
  Handler,
  Interceptor,
  RateLimit,
} from './container/bean-options.js';
export type { BeanStatus } from './container/bean-status.js';
export type { Context } from './container/context.js';
export { type BatchBean, type Bean, type BeanClass, MessageDriven } from './container/message-driven.js';
export type { RunningHandler } from './container/runner.js';
export { Service, type ServiceOptions } from './container/service.js';
export type { Alert } from './core/alerts.js';
export type { Codec, ReplyCodec } from './core/body/codec.js';
export { mapCodec } from './core/body/map-codec.js';
export { type NestCodecOptions, nestCodec } from './core/body/nest-codec.js';
export { objectCodec } from './core/body/object-codec.js';
export { streamCodec } from './core/body/stream-codec.js';
export type { TypedValue } from './core/body/typed-value.js';
export { xmlCodec } from './core/body/xml-codec.js';
export {
  type Body,
  type BodyInput,
  type Destination,
  type DestinationOptions,
  type GatheringOptions,
  type ParkingTarget,
  type Queue,
  queue,
  type Reply,
  type ReplyInput,
  type Topic,
  topic,
} from './core/destination.js';
export type {
  DestinationSpec,
  Quota,
  RabbitMqSettings,
  SendSettings,
  SortKey,
  Spec,
  SubscriptionSpec,
  Threshold,
} from './core/destination-spec.js';
export type { Duration } from './core/duration.js';
export { BeanpostError, BusinessError, type BusinessErrorOptions, type ErrorCode } from './core/errors.js';
export type { ErrorDetails, Failure, FailureReason } from './core/failure.js';
export type { Fault, FaultAction, FaultOptions, FaultPoint, Faults } from './core/faults.js';
export type { Envelope, Message, PartHeaders, UnitOfWork } from './core/message.js';
export { errorsOf, expiredOf, type ParkingOptions } from './core/parking-destinations.js';
export type { Properties, PropertyValue } from './core/properties.js';
export type { ProviderChoice } from './core/provider-choice.js';
export { summarize as summarizeRow } from './provider/built-in/entry.js';
export type * from './provider/built-in/store.js';
export { type Pause, type PauseChange, Pauses, withChange } from './provider/pauses.js';
export type * from './provider/provider.js';
export type { RabbitMqOptions } from './provider/rabbitmq/options.js';
export { rabbitmq } from './provider/rabbitmq/rabbitmq-provider.js';
export type { RemoteOptions } from './provider/remote/options.js';
export { compileSelector, type Selectable } from './selector/selector.js';
export { type LikePattern, type SelectorValue, selector } from './selector/template.js';
export type { BrokerOptions, HttpOptions } from './server/http-options.js';
export type { Http } from './server/mount.js';
export type { Right, Role } from './server/rights.js';
export type { Place } from './session/link.js';
export type { Listener } from './session/listeners.js';
export type { MessageConsumer } from './session/message-consumer.js';
export { Producer, type TransactionContext } from './session/producer.js';
export type { ProducerPoolOptions } from './session/producer-pool.js';
export type { RedeliveryOptions } from './session/redelivery.js';
export type { Gathered } from './session/requester.js';
export type { GatherOptions, RequestOptions, SendOptions, TransactionOptions } from './session/send-options.js';
export { Session, type TemporaryOptions } from './session/session.js';
export type {
  AcknowledgeMode,
  ConsumerOptions,
  ReceiveOptions,
  SessionOptions,
  SnapshotOptions,
} from './session/session-options.js';
export type { SourceOptions } from './session/source.js';
export { currentTransaction, type TransactionHandle } from './transaction/current.js';
export type { Branch, BranchOptions, Resource, TwoPhaseResource } from './transaction/resource.js';
export type { TransactionStatus } from './transaction/transaction.js';
