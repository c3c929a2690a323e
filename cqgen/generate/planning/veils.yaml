# What a veiled plan draws from, least used first. No draw depends on an attitude.
subjects:
  - something has gone missing, and they retrace where it could be
  - the money that they pooled does not add up
  - they must word a short speech for someone who is leaving
  - a machine has broken, and each has a theory
  - they are sharing out next week's chores or shifts
  - they are choosing a present on a small budget
  - they disagree about what happened on a day last year
  - one of them is rehearsing for an interview
  - they are working out a route with an awkward connection
  - a recipe has gone wrong, and guests are due
  - an animal has turned up, and nobody knows whose it is
  - they are deciding what to keep from a box of old things
  - a form is due today, and half of the answers are missing
  - they are following a match that they cannot watch
  - one of them is trying to sell something second-hand
  - they are settling who sits where at a dinner
  - a parcel has come for the wrong person
  - they are putting names to the faces in an old photograph
  - the weather has spoilt a plan, and they need another
  - one of them is teaching the others a game or a knack
  - they are writing a complaint that none wants to sign
  - a surprise for someone absent is close to being spoilt
  - they are trying to trace a noise or a smell
  - they have to name something new, and cannot settle

relations:
  - one is new, and the others have known each other for years
  - one is senior to the rest, and would rather not be
  - two of them made up only last week
  - one owes another a favour, and both know it
  - two are old rivals who enjoy it
  - one is about to leave for good
  - one is much older than the rest, and one much younger
  - two are a couple who finish each other's sentences
  - one taught another, long ago
  - they know each other only by sight
  - one has come back after years away
  - one is the host, and anxious about it
  - two once ran a small business together
  - one is standing in for somebody else today

voices:
  - terse, seldom more than a few words
  - rambles, and loses the thread
  - deadpan
  - formal and a little old-fashioned
  - asks questions instead of telling
  - exact about numbers and times
  - interrupts, and leaves sentences unfinished
  - fond of local sayings
  - exaggerates everything
  - quick and slangy
  - soothing, and changes the subject
  - blunt and practical
  - mishears, and needs things repeated
  - mimics other people
  - worries aloud
  - cheerful against the evidence

devices:
  - which of two things, described earlier, they end up choosing
  - whom they praise, for a deed that was mentioned earlier without comment
  - what they resent, told apart from the event that caused it
  - what they take for granted while arranging something else
  - what they will give up time or money for
  - whom they trust with a task, given what was said earlier of each candidate
  - what surprises them, and what does not
  - which of two pieces of news they treat as the good one
  - what they apologise for, or see no need to
  - what they quietly leave out of a list or a plan

decoys:
  - someone quotes an absent person's firm view, which is not theirs
  - someone agrees with an outsider out of politeness, and their conduct later says otherwise
  - someone says the reverse of what they mean, as only an earlier turn makes plain
  - someone floats a view, and drops it many turns later for a practical reason
  - someone reads out a notice, a message or a slogan that takes a side
  - null
  - null
