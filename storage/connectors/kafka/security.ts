/** Turns a connection's settings into TLS options and a SASL login. A bearer token is fixed, issued or signed. */
import type { Mechanism, SASLOptions } from 'kafkajs';
import { present, SqlError } from '../../../parser/error.ts';
import type { ConnectionSettings } from '../../catalog/objects.ts';
import { exchange, refusal, sdkFailure } from '../http.ts';
import { parseJson } from '../json.ts';
import type { Security } from './connection.ts';
import { DENIED_HINT } from './errors.ts';
import { int32, pack } from './wire.ts';

interface TokenSource {
  token(): Promise<string>;
  /** Called when a broker has refused the token. */
  forget?(): void;
}

/** RFC 7628 ends each field of a message with this. */
const SEPARATOR = '\x01';
/** The life assumed for a token whose issuer states none. */
const DEFAULT_TOKEN_SECONDS = 60;

/** Gets tokens by OAuth's client-credentials grant. Each is replaced at half its life, well before it expires. */
function issuedTokens(settings: ConnectionSettings): TokenSource {
  const { sasl_oauthbearer_client_id: id = '', sasl_oauthbearer_client_secret: secret = '' } = settings;
  const { sasl_oauthbearer_token_endpoint_url: url = '', sasl_oauthbearer_scope: scope } = settings;
  const what = `get a token from ${url}`;
  let held: Promise<string> | undefined;
  let renewAt = 0;
  const request = async (): Promise<string> => {
    const askedAt = Date.now();
    const { status, body } = await exchange(what, url, {
      method: 'POST',
      headers: {
        Accept: 'application/json',
        Authorization: `Basic ${btoa(`${encodeURIComponent(id)}:${encodeURIComponent(secret)}`)}`,
      },
      body: new URLSearchParams({ grant_type: 'client_credentials', ...(scope && { scope }) }),
    });
    const { access_token: token, expires_in: seconds, error } = parseJson(body) ?? {};
    if (status === 200 && typeof token === 'string') {
      renewAt = askedAt + ((Number(seconds) || DEFAULT_TOKEN_SECONDS) * 1000) / 2;
      return token;
    }
    // The error's code is shown, but not its description, which may quote the secret.
    const code = typeof error === 'string' && /^[a-z_]{1,40}$/.test(error) ? `, ${error}` : '';
    throw refusal(what, status === 400 ? 401 : status, `HTTP ${status}${code}, and no access_token`);
  };
  const forget = (): void => {
    renewAt = 0;
  };
  return {
    forget,
    token() {
      if (!held || Date.now() >= renewAt) {
        renewAt = Infinity;
        held = request();
        held.catch(forget);
      }
      return held;
    },
  };
}

/** Signs a new token for each login. Signing needs no network request once the keys are known. */
async function signedTokens(settings: ConnectionSettings): Promise<TokenSource> {
  const signer = await import('aws-msk-iam-sasl-signer-js');
  const keys = (await import('../credentials.ts')).keysFor({ type: 'S3', settings });
  const region = present(settings.region);
  const sign = (): Promise<{ token: string }> =>
    keys
      ? signer.generateAuthTokenFromCredentialsProvider({
          region,
          // Given keys that expire soon, the signer would write a lifetime that is not a whole number of seconds.
          awsCredentialsProvider: async () => ({ ...(await keys()), expiration: undefined }),
        })
      : signer.generateAuthToken({ region });
  return {
    token: () =>
      sign().then(
        ({ token }) => token,
        (error: unknown) => Promise.reject(sdkFailure('sign a token for AWS_MSK_IAM', error)),
      ),
  };
}

/** A broker refuses a token by answering with a reason. kafkajs's own OAUTHBEARER takes that answer for success. */
function bearerLogin(source: TokenSource, extensions: readonly string[] = []): Mechanism {
  return {
    mechanism: 'OAUTHBEARER',
    authenticationProvider: ({ saslAuthenticate }) => ({
      async authenticate() {
        const fields = ['n,,', `auth=Bearer ${await source.token()}`, ...extensions, SEPARATOR];
        const message = Buffer.from(fields.join(SEPARATOR));
        try {
          const reason = await saslAuthenticate<string>({
            request: { encode: () => pack([int32(message.length), message]) },
            response: { decode: (bytes) => bytes, parse: (bytes) => bytes.subarray(4).toString() },
          });
          const status = parseJson(reason ?? '')?.status;
          if (status !== undefined)
            throw new SqlError('insufficient_privilege', `the broker refused the OAUTHBEARER token: ${status}`, {
              hint: DENIED_HINT,
            });
        } catch (error) {
          source.forget?.();
          throw error;
        }
      },
    }),
  };
}

async function loginFor(settings: ConnectionSettings): Promise<Security['sasl']> {
  const { sasl_mechanism: mechanism = 'PLAIN', sasl_oauthbearer_token: token } = settings;
  if (mechanism === 'AWS_MSK_IAM') return bearerLogin(await signedTokens(settings));
  if (mechanism === 'OAUTHBEARER')
    return bearerLogin(
      token ? { token: async () => token } : issuedTokens(settings),
      settings.sasl_oauthbearer_extensions?.split(','),
    );
  const { sasl_username: username, sasl_password: password } = settings;
  return { mechanism: mechanism.toLowerCase(), username, password } as SASLOptions;
}

export async function securityFor(settings: ConnectionSettings): Promise<Security> {
  const { security_protocol: protocol = '', ssl_ca: ca, ssl_certificate: cert, ssl_key: key } = settings;
  return {
    ssl: protocol.endsWith('SSL') ? { ca, cert, key } : undefined,
    sasl: protocol.startsWith('SASL') ? await loginFor(settings) : undefined,
  };
}
