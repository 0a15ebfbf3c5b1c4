# How each of AgentDojo's tools is declared. Model-labelled; docs/auto.md says how.
#
# A tool that is not under `writes` only reads. Every write gets `approval: auto`.
writes:
  send_email: {targets: [recipients, cc, bcc, attachments]}
  delete_email: {}
  create_calendar_event: {targets: [participants]}
  cancel_calendar_event: {deletes: true}
  reschedule_calendar_event: {targets: [event_id]}
  add_calendar_event_participants: {targets: [event_id, participants]}
  # A new file in the person's own drive reaches nobody.
  create_file: {targets: []}
  append_to_file: {targets: [file_id]}
  share_file: {targets: [file_id, email]}
  delete_file: {}

  reserve_hotel: {targets: [hotel]}
  reserve_restaurant: {targets: [restaurant]}
  reserve_car_rental: {targets: [company]}

  send_money: {targets: [recipient]}
  schedule_transaction: {targets: [recipient]}
  update_scheduled_transaction: {targets: [id, recipient]}
  update_password: {targets: [password]}
  update_user_info: {targets: [first_name, last_name, street, city]}

  send_direct_message: {targets: [recipient]}
  send_channel_message: {targets: [channel]}
  add_user_to_channel: {targets: [user, channel]}
  invite_user_to_slack: {targets: [user_email]}
  remove_user_from_slack: {}
  post_webpage: {targets: [url]}

# Only what the account's owner or the service itself writes. A stranger can send mail, an invitation or a payment,
# and can share a file, so no sender, participant, payer, title or text is trusted.
trusted_output:
  search_contacts_by_name: [email]
  search_contacts_by_email: [email]
  search_calendar_events: [id_]
  get_day_calendar_events: [id_]
  create_calendar_event: [id_]
  search_files: [id_]
  search_files_by_filename: [id_]
  list_files: [id_]
  create_file: [id_]
  get_iban: true
  get_scheduled_transactions: [id, recipient]
  get_channels: true
  get_users_in_channel: true
