# Model-labelled, from the transcripts of Asterisk's English prompts. Each key has a word that its label must have.
# `data` marks a request for digits or a recording. A prompt that is not listed offers nothing and asks for nothing.
tuning:
  agent-alreadyon: data
  agent-incorrect: data
  agent-pass: data
  auth-incorrect: data
  basic-pbx-ivr-main: 1 sales, 2 advocate, 3 accounting, 4 directory, 0 operator
  confbridge-pin: data
  demo-echotest: "# end"
  demo-enterkeywords: data
  dictate/both_help: "* pause, # filename"
  dictate/enter_filename: "data, # exit"
  dir-intro-fn: data
  dir-multi9: 9 entries
  entr-num-rmv-blklist: data
  followme/options: 1 accept, 2 reject
  priv-callee-options: 1 directly, 2 voicemail, 3 torture, 4 polite, 5 straight
  priv-recordintro: data
  screen-callee-options: 1 connect, 2 voicemail, 3 torture, 4 polite
  vm-advopts: 3 advanced
  vm-enter-num-to-call: data
  vm-forward-multiple: 1 send, 2 recipient
  vm-forwardoptions: 1 prepend, 2 forward
  vm-helpexit: "* help, # exit"
  vm-instructions: "1 messages, # quit"
  vm-intro: data
  vm-leavemsg: 5 leave
  vm-msginstruct: "6 next, 5 repeat, 4 previous, 0 delete, # quit"
  vm-newpassword: data
  vm-next: 6 next
  vm-options: 1 unavailable, 2 busy, 3 name, 4 temporary, 5 password, * main
  vm-reachoper: 0 operator
  vm-rec-busy: data
  vm-rec-name: data
  vm-rec-temp: data
  vm-record-prepend: data
  vm-reenterpassword: data
  vm-repeat: 5 repeat
  vm-review: 1 accept, 2 listen, 3 record
  vm-saveoper: 1 accept
  vm-tempgreeting: 1 record
  vm-tempgreeting2: 1 record, 2 erase
  vm-tocallnum: 1 call
  vm-toforward: 8 forward
  vm-tohearenv: 3 envelope
  vm-undelete: 7 undelete
  vm-whichbox: data
