// A real OpenID Connect provider, whose one client can ask for any claims, and whose keys a test can rotate.
import { generateKeyPairSync } from "node:crypto";
import { createServer } from "node:http";
import Provider from "oidc-provider";

const keys = new Map();
let handle;
let fetches = 0;

// The first key signs, and all are published.
function publish(issuer, ids) {
  for (const kid of ids.filter((id) => !keys.has(id))) {
    const { privateKey } = generateKeyPairSync("rsa", { modulusLength: 2048 });
    keys.set(kid, { ...privateKey.export({ format: "jwk" }), kid });
  }
  handle = new Provider(issuer, {
    jwks: { keys: ids.map((id) => keys.get(id)) },
    clients: [{ client_id: "someone", client_secret: "secret", grant_types: ["client_credentials"], redirect_uris: [], response_types: [] }],
    ttl: { ClientCredentials: (ctx) => Number(ctx.oidc.body.seconds) },
    extraTokenClaims: (ctx) => JSON.parse(ctx.oidc.body.extra),
    features: {
      devInteractions: { enabled: false },
      clientCredentials: { enabled: true },
      resourceIndicators: {
        getResourceServerInfo: (_, audience) => ({ audience, scope: "", accessTokenFormat: "jwt", jwt: { sign: { alg: "RS256", kid: ids[0] } } }),
      },
    },
  }).callback();
}

const server = createServer((request, response) => {
  const url = new URL(request.url, `http://${request.headers.host}`);
  if (url.pathname === "/test/publish") {
    publish(url.origin, url.searchParams.getAll("key"));
    response.end();
  } else if (url.pathname === "/test/fetches") {
    response.end(String(fetches));
  } else {
    fetches += url.pathname === "/jwks";
    handle(request, response);
  }
});
server.listen(0, "127.0.0.1", () => console.log(`listening at http://127.0.0.1:${server.address().port}`));
