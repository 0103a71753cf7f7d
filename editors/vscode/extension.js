// Starts `nmn lsp` for .nmn files, and starts it anew when its settings change.
const vscode = require("vscode");
const { LanguageClient } = require("vscode-languageclient/node");

let client;

function start() {
  const settings = vscode.workspace.getConfiguration("nmn");
  const model = settings.get("model") ? ["--model", settings.get("model")] : [];
  const plugins = settings.get("plugins").flatMap((file) => ["--plugin", file]);
  const server = { command: settings.get("command"), args: ["lsp", ...model, ...plugins] };
  client = new LanguageClient("nmn", "CorefNMN", server, { documentSelector: ["nmn"] });
  return client.start();
}

async function stop() {
  if (client?.isRunning()) await client.stop();
}

exports.activate = (context) => {
  const restart = (change) => change.affectsConfiguration("nmn") && stop().then(start);
  context.subscriptions.push(vscode.workspace.onDidChangeConfiguration(restart));
  return start();
};

exports.deactivate = stop;
