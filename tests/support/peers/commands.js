// Each line on stdin is a command's name and its arguments. "done" on stdout follows each.
const readline = require("node:readline");

module.exports = async function obey(commands) {
  for await (const line of readline.createInterface({ input: process.stdin })) {
    const [name, ...parameters] = JSON.parse(line);
    await commands[name](...parameters);
    console.log("done");
  }
  process.exit();
};
