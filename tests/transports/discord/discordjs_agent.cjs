// An agent on @discordjs/voice, which repeats what it hears. Its arguments are the stand-in's address and a token.
const assert = require("node:assert");
const { Readable } = require("node:stream");
const voice = require("@discordjs/voice");
const { Client, GatewayIntentBits } = require("discord.js");

const [origin, token] = process.argv.slice(2);
assert(origin.startsWith("127.0.0.1:"));
const client = new Client({
  intents: [GatewayIntentBits.Guilds, GatewayIntentBits.GuildVoiceStates],
  rest: { api: `https://${origin}/api` },
});

client.once("clientReady", async () => {
  const guild = client.guilds.cache.first();
  const connection = voice.joinVoiceChannel({
    guildId: guild.id,
    channelId: guild.channels.cache.find((channel) => channel.isVoiceBased()).id,
    adapterCreator: guild.voiceAdapterCreator,
    selfDeaf: false,
  });
  const player = voice.createAudioPlayer();
  connection.subscribe(player);
  player.once(voice.AudioPlayerStatus.Idle, () => setTimeout(() => connection.destroy(), 300));
  connection.receiver.speaking.once("start", async (user) => {
    // This is how agents on this library usually find the end of a turn.
    const end = { behavior: voice.EndBehaviorType.AfterSilence, duration: 1000 };
    const frames = await connection.receiver.subscribe(user, { end }).toArray();
    player.play(voice.createAudioResource(Readable.from(frames), { inputType: voice.StreamType.Opus }));
  });
  await voice.entersState(connection, voice.VoiceConnectionStatus.Ready, 60_000);
  console.log("ready");
});
client.login(token);
