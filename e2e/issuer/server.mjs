// A real OpenID Connect provider, whose keys a test can rotate. The client "someone" can ask for any claims.
// Through the client "console", anybody can sign in as NAME@example.com, in the groups that they choose.
// The ID tokens of "brief" last four seconds, and are numbered in that name. A refresh token works once.
import { generateKeyPairSync } from "node:crypto";
import { createServer } from "node:http";
import Provider from "oidc-provider";

const keys = new Map();
let provider;
let handle;
let fetches = 0;
let briefTokens = 0;

// The first key signs, and all are published.
function publish(issuer, ids) {
  for (const kid of ids.filter((id) => !keys.has(id))) {
    const { privateKey } = generateKeyPairSync("rsa", { modulusLength: 2048 });
    keys.set(kid, { ...privateKey.export({ format: "jwk" }), kid });
  }
  provider = new Provider(issuer, {
    jwks: { keys: ids.map((id) => keys.get(id)) },
    clients: [
      { client_id: "someone", client_secret: "secret", grant_types: ["client_credentials"], redirect_uris: [], response_types: [] },
      // A native client may be on any port of loopback.
      {
        client_id: "console", client_secret: "secret", application_type: "native",
        grant_types: ["authorization_code", "refresh_token"], redirect_uris: ["http://127.0.0.1/console/sign-in/callback"],
      },
    ],
    findAccount,
    claims: { email: ["email"], profile: ["groups"] },
    conformIdTokenClaims: false,
    pkce: { required: () => true },
    issueRefreshToken: () => true,
    rotateRefreshToken: true,
    ttl: { ClientCredentials: (ctx) => Number(ctx.oidc.body.seconds), IdToken: (ctx) => (ctx.oidc.account.accountId.startsWith("brief:") ? 4 : 3600) },
    extraTokenClaims: (ctx) => JSON.parse(ctx.oidc.body.extra ?? "{}"),
    features: {
      devInteractions: { enabled: false },
      clientCredentials: { enabled: true },
      resourceIndicators: {
        getResourceServerInfo: (_, audience) => ({ audience, scope: "", accessTokenFormat: "jwt", jwt: { sign: { alg: "RS256", kid: ids[0] } } }),
      },
    },
  });
  handle = provider.callback();
}

async function signIn(request, response, form) {
  if (!form.has("name")) {
    response.setHeader("Content-Type", "text/html");
    response.end('<link rel="icon" href="data:,"><form><input name="name"><input name="groups"><button>Sign in</button></form>');
  } else if (form.get("name") === "") {
    await provider.interactionFinished(request, response, { error: "access_denied", error_description: "nobody has no account" });
  } else {
    const accountId = `${form.get("name")}:${form.get("groups")}`;
    const grant = new provider.Grant({ accountId, clientId: "console" });
    grant.addOIDCScope("openid email profile");
    await provider.interactionFinished(request, response, { login: { accountId }, consent: { grantId: await grant.save() } });
  }
}

function findAccount(_, accountId) {
  const [name, groups] = accountId.split(":");
  return { accountId, claims: () => ({ sub: accountId, email: `${name}${name === "brief" ? ++briefTokens : ""}@example.com`, groups: groups.split(",") }) };
}

const server = createServer((request, response) => {
  const url = new URL(request.url, `http://${request.headers.host}`);
  if (url.pathname === "/test/publish") {
    publish(url.origin, url.searchParams.getAll("key"));
    response.end();
  } else if (url.pathname === "/test/fetches") {
    response.end(String(fetches));
  } else if (url.pathname.startsWith("/interaction/")) {
    signIn(request, response, url.searchParams);
  } else {
    fetches += url.pathname === "/jwks";
    handle(request, response);
  }
});
server.listen(0, "127.0.0.1", () => console.log(`listening at http://127.0.0.1:${server.address().port}`));
