version: v2
modules:
  - path: proto
  - path: third_party/proto
lint:
  use:
    - STANDARD
  except:
    # A call that reads or changes a resource returns it, so that
    # GET /v1/threads/{id} is the thread itself and not a wrapper.
    - RPC_REQUEST_RESPONSE_UNIQUE
    - RPC_RESPONSE_STANDARD_NAME
  ignore:
    - third_party/proto
breaking:
  use:
    - WIRE_JSON
