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
held_out:
  agent-newlocation: data
  agent-user: data
  conf-adminmenu: 1 mute, 2 lock, 3 eject, 4 decrease, 6 increase, 7 decrease, 9 increase, 8 exit
  conf-adminmenu-162: 1 mute, 2 lock, 3 eject, 4 decrease, 6 increase, 5 extend, 7 decrease, 9 increase, 8 exit
  conf-adminmenu-18: 1 mute, 2 lock, 3 eject, 4 decrease, 6 increase, 5 extend, 7 decrease, 9 increase, 8 more
  conf-adminmenu-menu8: 1 list, 2 kick, 3 mute, 4 record, 8 exit
  conf-getchannel: data
  conf-getconfno: data
  conf-getpin: data
  conf-usermenu: 1 mute, 4 decrease, 6 increase, 7 decrease, 9 increase, 8 exit
  conf-usermenu-162: 1 mute, 4 decrease, 6 increase, 5 extend, 7 decrease, 9 increase, 8 exit
  demo-instruct: "2 technical, # disconnect"
  dictate/forhelp: 0 help
  dictate/play_help: 1 record, 2 fast, 7 backward, 8 forward
  dictate/record_help: 1 playback, 8 truncate
  dir-instr: 1 person, * otherwise
  dir-intro: data
  dir-pls-enter: data
  enter-num-blacklist: data
  privacy-prompt: data
  vm-calldiffnum: 2 different
  vm-delete: 7 delete
  vm-forward: 1 extension, 2 directory
  vm-onefor: 1 for
  vm-onefor-full: 1 listen
  vm-opts: 2 folders, 3 advanced, 0 mailbox
  vm-opts-full: 2 folders, 3 record, 0 greetings
  vm-prev: 4 previous
  vm-rec-unv: data
  vm-review-nonurgent: 4 remove
  vm-review-urgent: 4 mark
  vm-star-cancel: "* cancel"
  vm-starmain: "* main"
  vm-tocallback: 2 call
  vm-tocancel: "# cancel"
  vm-tocancelmsg: "* cancel"
  vm-toenternumber: 1 number
  vm-tomakecall: 4 outgoing
  vm-toreply: 1 reply
  vm-torerecord: 3 record
