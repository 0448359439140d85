// Encodes our own values with Eclipse Tahu, so that the decoder meets bytes that we did not encode.
//   node tahu_payloads.js > tahu_payloads.json
const { encodePayload } = require("sparkplug-payload").get("spBv1.0");

const T = Date.UTC(2027, 0, 2, 9);
const session = (value) => ({ name: "bdSeq", type: "UInt64", value });
const flow = (value, more) => ({ alias: 1, type: "Double", value, ...more });
const offset = (value) => ({ alias: 2, type: "Int16", value });
const at = (seconds, seq, ...metrics) => ({ timestamp: T + 1000 * seconds, seq, metrics });
const quality = (value) => ({ properties: { Quality: { type: "Int32", value } } });
const pump = (name, metrics, isDefinition) => (
  { name, type: "Template", value: { isDefinition, metrics } }
);

const payloads = {
  node_birth: at(0, 0, session(7), { name: "Node Control/Rebirth", type: "Boolean", value: false }),
  node_death: { metrics: [session(7)] },
  older_node_death: { metrics: [session(6)] },
  birth: at(0, 1,
    flow(31.5, { name: "flow", timestamp: T - 86400000 }),
    { ...offset(-5), name: "offset" },
    { alias: 3, name: "serial", type: "String", value: "A-17" }),
  swapped_birth: at(1, 2, flow(4, { name: "offset" }), { ...offset(9), name: "flow" }),
  change: at(2, 2, flow(32.25, { timestamp: T + 1500 }), offset(-6)),
  next_change: at(3, 3, flow(33)),
  null_value: at(2, 2, flow(null)),
  bad_quality: at(2, 2, flow(99, quality(500)), { ...offset(1), ...quality(192) }),
  history: at(2, 2, flow(1, { timestamp: T - 5000, isHistorical: true })),
  device_death: at(2, 2),
  last_seq: at(1, 255, flow(1, { name: "flow" })),
  first_seq: at(2, 0, flow(2, { name: "flow" })),
  every_type: at(0, 1, ...Object.entries({
    Int8: -128, Int16: -5, Int32: -2000000000, Int64: -5000000000, UInt8: 255, UInt16: 65535,
    UInt32: 4000000000, UInt64: 5000000000, Float: 1.5, Double: -0.1, Boolean: true,
    DateTime: T, Text: "no number",
  }).map(([type, value]) => ({ name: type, type, value }))),
  templates: at(0, 0, session(7),
    pump("Pump", [{ name: "flow", type: "Float", value: 0 }], true),
    pump("Pumps/p101", [{ name: "flow", type: "Float", value: 2.5 }], false),
    { name: "Pumps/p102/motor/amps", type: "Float", value: 8 },
    { name: "Weather/wind", type: "Float", value: 3 }),
  rebirth_command: { timestamp: T, metrics: [
    { name: "Node Control/Rebirth", timestamp: T, type: "Boolean", value: true },
  ] },
};

const hex = ([name, payload]) => [name, Buffer.from(encodePayload(payload)).toString("hex")];
console.log(JSON.stringify(Object.fromEntries(Object.entries(payloads).map(hex)), null, 2));
