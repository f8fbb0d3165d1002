// The server renders everything. These modules send forms, and put what comes back in its place.
import "./forms.js";
import "./keys.js";
import "./live.js";
import "./parts.js";
