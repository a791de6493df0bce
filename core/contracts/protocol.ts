import type { X509Certificate } from 'node:crypto';
import type { Duplex } from 'node:stream';

/** The two ends of a connection. */
export interface Peer {
  readonly address: string;
  readonly port: number;
  readonly localAddress: string;
  readonly localPort: number;
  /** Whether the client is on this machine. */
  readonly loopback: boolean;
  readonly secure: boolean;
  /** What was agreed on, as in `TLSv1.3` and `TLS_AES_256_GCM_SHA384`. */
  readonly tls?: { readonly version: string | null; readonly cipher: string } | undefined;
  /** The bytes that have come from the client, and gone to it, so far. */
  transferred?(): { readonly received: number; readonly sent: number };
  /** The client's certificate, if it sent one that the listener's CA has signed. */
  readonly certificate?: X509Certificate | undefined;
  /** The user names that the certificate can stand for: its subject as in RFC 4514, and its CN. */
  readonly certificateNames?:
    | { readonly 'distinguished-name': string; readonly 'common-name': string | undefined }
    | undefined;
}

export interface TlsOptions {
  readonly port?: number | undefined;
  /** By default, that of the plain listener. */
  readonly host?: string | undefined;
  /** Paths of PEM files, which are read again when they change. */
  readonly cert: string;
  readonly key: string;
  readonly ca?: string | undefined;
  readonly passphrase?: string | undefined;
  /** `optional` takes an invalid certificate as none, and `valid-or-none` cuts its client off. */
  readonly clientCertificates?: 'none' | 'optional' | 'valid-or-none' | 'required' | undefined;
  /** The most intermediate authorities between a client's certificate and the root. */
  readonly depth?: number | undefined;
  readonly versions?: readonly ('TLSv1.2' | 'TLSv1.3')[] | undefined;
  /** By OpenSSL's names. A version of TLS that has none of them is not spoken. */
  readonly ciphers?: readonly string[] | undefined;
}

/** Where a protocol listens, as the user has configured it. `listenerOptions` is its schema. */
export interface ListenerOptions {
  /** 0 takes a free port, and `false` leaves only the TLS listener. */
  readonly port?: number | false | undefined;
  readonly host?: string | undefined;
  readonly tls?: TlsOptions | undefined;
  readonly tcp?:
    | {
        readonly noDelay?: boolean | undefined;
        readonly keepAlive?: boolean | undefined;
        readonly backlog?: number | undefined;
        /** The most sockets on each port, logged in or not. A further one is closed at once. */
        readonly maxConnections?: number | undefined;
      }
    | undefined;
}

/** A wire protocol. It handles any duplex stream; the host supplies TCP and TLS. */
export interface Protocol {
  /** The port to listen on unless `listen` names one. The port offset is added to it. */
  readonly port?: number;
  readonly tlsPort?: number;
  /** The plugin's options. A protocol with no port here or above gets no listener. */
  readonly listen?: ListenerOptions;
  /** What a browser finds at its port, as in `The web console`. `warren start` says where. */
  readonly website?: string;
  /**
   * Takes over a new stream. The host handles its `error` event, and destroys it if `accept`
   * throws or the plugin is disabled. Each chunk that it reads is the protocol's to keep or change.
   */
  accept(stream: Duplex, peer: Peer): void;
}

/** A bound listener. That of a protocol's TLS port is named as in `amqp/tls`. */
export interface Address {
  readonly name: string;
  readonly host: string;
  readonly port: number;
}
