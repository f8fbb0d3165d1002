info:
  description: >-
    Coding agents as a service. JSON follows protobuf's mapping, with the protos' own field names: 64-bit integers
    are strings, and bytes are base64. An operation's x-role is the least role that may call it.
  license: {name: Apache-2.0}
servers: [{url: /}]
security: [{key: []}]
components:
  securitySchemes:
    key: {type: http, scheme: bearer, description: An API key or an OpenID Connect token.}
  schemas:
    FollowEventsResponse: null
  parameters:
    environment_id: {name: environment_id, in: path, required: true, schema: {type: string}}
    path: {name: path, in: path, required: true, description: Relative to the workspace's root. It may have slashes., schema: {type: string}}
  responses:
    Download:
      description: The bytes.
      content: {application/octet-stream: {schema: {type: string, format: binary}}}
    Failure:
      description: Default error response
      content: {application/json: {schema: {$ref: "#/components/schemas/Status"}}}
paths:
  /posted: null
  /v1/threads/{thread_id}/events:
    get:
      responses:
        "200":
          description: Server-sent events, each with one of these as its data, and its seq as its id. A failure is an event named error.
          content:
            application/json: null
            text/event-stream: {schema: {$ref: "#/components/schemas/Event"}}
  /v1/environments/{environment_id}/files/{path}:
    get:
      operationId: DownloadFile
      description: One regular file of the workspace.
      parameters: &both [$ref: "#/components/parameters/environment_id", $ref: "#/components/parameters/path"]
      <<: &download
        tags: [EnvironmentService]
        x-role: viewer
        responses: {"200": {$ref: "#/components/responses/Download"}, default: {$ref: "#/components/responses/Failure"}}
  /v1/environments/{environment_id}/archive/{path}:
    get: {<<: *download, operationId: DownloadFolder, description: A folder as a gzipped tar archive., parameters: *both}
  /v1/environments/{environment_id}/archive:
    get:
      <<: *download
      operationId: DownloadArchive
      description: The workspace as a gzipped tar archive.
      parameters: &one [$ref: "#/components/parameters/environment_id"]
  /v1/environments/{environment_id}/patch:
    get: {<<: *download, operationId: DownloadPatch, description: "All that has changed since the workspace was made, for git apply.", parameters: *one}
  /v1/webhooks/{name}:
    put:
      callbacks:
        event:
          "{$request.body#/spec/url}":
            post:
              description: An event, with the headers webhook-id, webhook-timestamp and webhook-signature of Standard Webhooks.
              security: []
              requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/WebhookEvent"}}}}
              responses:
                2XX: {description: It is delivered.}
                "410": {description: It is not tried again.}
                default: {description: It is tried again.}
